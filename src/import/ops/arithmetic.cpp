#include <cmath>

#include "import/array/coded.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

template <Function function>
Outputs unary(NodeContext& node) {
  return apply(function, node.input(0));
}

/// Before opset 7 the second input may be aligned at a given axis.
Array second_operand(NodeContext& node) {
  const Array b = node.input(1);
  if (node.opset() >= 7 || !node.flag("broadcast") || !node.has("axis")) return b;
  return placed_at(b, node.axis(node.input(0).rank()), node.input(0).rank());
}

template <Function function>
Outputs binary(NodeContext& node) {
  return apply(function, {node.input(0), second_operand(node)});
}

template <Function function>
Outputs binary_swapped(NodeContext& node) {
  return apply(function, {second_operand(node), node.input(0)});
}

Array fold_inputs(NodeContext& node, Function function) {
  Array total = node.input(0);
  for (const Array& next : node.inputs(1)) total = apply(function, {total, next});
  return total;
}

template <Function function>
Outputs variadic(NodeContext& node) {
  return fold_inputs(node, function);
}

Outputs import_mean(NodeContext& node) {
  return fold_inputs(node, Function::add) / std::ssize(node.items());
}

/// An integer is whole already.
template <Function function>
Outputs rounding(NodeContext& node) {
  return is_float(node.input(0).type()) ? apply(function, node.input(0)) : node.input(0);
}

Outputs import_erf(NodeContext& node) {
  const Array x = node.input(0);
  return cast(apply(Function::erf, is_float(x.type()) ? x : cast(x, DataType::float32)), x.type());
}

Outputs import_pow(NodeContext& node) {
  const Array base = node.input(0), exponent = second_operand(node);
  DataType type = base.type();
  if (is_integer(type) && is_float(exponent.type())) type = DataType::float64;
  if (is_half(type) && exponent.type() != type) type = DataType::float32;
  return cast(apply(Function::pow, {cast(base, type), cast(exponent, type)}), base.type());
}

Outputs import_reciprocal(NodeContext& node) {
  return 1 / node.input(0);
}

Outputs import_mod(NodeContext& node) {
  return apply(node.flag("fmod") ? Function::fmod : Function::mod, {node.input(0), node.input(1)});
}

Outputs import_bit_shift(NodeContext& node) {
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return apply(left ? Function::shift_left : Function::shift_right, {node.input(0), node.input(1)});
}

Outputs import_is_nan(NodeContext& node) {
  return is_nan(node.input(0));
}

Outputs import_is_inf(NodeContext& node) {
  const Array x = node.input(0);
  Array found = node.emitter().full(DataType::boolean, x.shape(), 0);
  if (node.flag("detect_positive", true)) found = equal(x, HUGE_VAL);
  if (node.flag("detect_negative", true)) found = found | equal(x, -HUGE_VAL);
  return found;
}

Outputs import_where(NodeContext& node) {
  return where(node.input(0), node.input(1), node.input(2));
}

Outputs import_clip(NodeContext& node) {
  Array x = node.input(0);
  if (node.has("min")) x = maximum(x, node.real("min"));
  if (node.has("max")) x = minimum(x, node.real("max"));
  if (node.has_input(1)) x = maximum(x, sole_element(node.input(1)));
  if (node.has_input(2)) x = minimum(x, sole_element(node.input(2)));
  return x;
}

Array cast_input(NodeContext& node, DataType to) {
  using enum CastOptions::Rounding;
  const std::string_view mode = node.choice("round_mode", {"up", "down", "nearest"});
  return cast_with_options(node.input(0), to,
                           {node.flag("saturate", true), mode == "up"     ? up
                                                         : mode == "down" ? down
                                                                          : nearest});
}

Outputs import_cast(NodeContext& node) {
  return cast_input(node, node.data_type("to"));
}

Outputs import_cast_like(NodeContext& node) {
  return cast_input(node, node.input(1).model_type());
}

Outputs import_bit_cast(NodeContext& node) {
  Builder& builder = node.emitter().builder();
  const DataType from = node.input(0).model_type(), to = node.data_type("to");
  if (bits_of(from) != bits_of(to)) fail_validation("{} and {} differ in width", to_string(from), to_string(to));
  const Value x = encoded(node.input(0));
  const bool is_plain = !is_coded(from) && !is_coded(to);
  return decoded(node.emitter(), is_plain ? builder.bitcast(x, to) : builder.reinterpret(x, {to, x.shape()}));
}

}  // namespace

Family arithmetic_operators() {
  static constexpr Operator table[] = {
      {"Abs", 1, unary<Function::abs>},
      {"Acos", 7, unary<Function::acos>},
      {"Acosh", 9, unary<Function::acosh>},
      {"Add", 1, binary<Function::add>},
      {"And", 1, binary<Function::bit_and>},
      {"Asin", 7, unary<Function::asin>},
      {"Asinh", 9, unary<Function::asinh>},
      {"Atan", 7, unary<Function::atan>},
      {"Atanh", 9, unary<Function::atanh>},
      {"BitCast", 26, import_bit_cast},
      {"BitShift", 11, import_bit_shift},
      {"BitwiseAnd", 18, binary<Function::bit_and>},
      {"BitwiseNot", 18, unary<Function::bit_not>},
      {"BitwiseOr", 18, binary<Function::bit_or>},
      {"BitwiseXor", 18, binary<Function::bit_xor>},
      {"Cast", 6, import_cast},
      {"CastLike", 15, import_cast_like},
      {"Ceil", 1, rounding<Function::ceil>},
      {"Clip", 1, import_clip},
      {"Cos", 7, unary<Function::cos>},
      {"Cosh", 9, unary<Function::cosh>},
      {"Div", 1, binary<Function::div>, "An integer divided by 0 gives 0."},
      {"Equal", 1, binary<Function::equal>},
      {"Erf", 9, import_erf},
      {"Exp", 1, unary<Function::exp>},
      {"Floor", 1, rounding<Function::floor>},
      {"Greater", 1, binary_swapped<Function::less>},
      {"GreaterOrEqual", 12, binary_swapped<Function::less_equal>},
      {"IsInf", 10, import_is_inf},
      {"IsNaN", 9, import_is_nan},
      {"Less", 1, binary<Function::less>},
      {"LessOrEqual", 12, binary<Function::less_equal>},
      {"Log", 1, unary<Function::log>},
      {"Max", 1, variadic<Function::max>},
      {"Mean", 1, in_float32<import_mean>},
      {"Min", 1, variadic<Function::min>},
      {"Mod", 10, import_mod, "An integer modulo 0 gives 0."},
      {"Mul", 1, binary<Function::mul>},
      {"Neg", 1, unary<Function::neg>},
      {"Not", 1, unary<Function::bit_not>},
      {"Or", 1, binary<Function::bit_or>},
      {"Pow", 1, import_pow},
      {"Reciprocal", 1, import_reciprocal},
      {"Round", 11, rounding<Function::round>},
      {"Sign", 9, unary<Function::sign>},
      {"Sin", 7, unary<Function::sin>},
      {"Sinh", 9, unary<Function::sinh>},
      {"Sqrt", 1, unary<Function::sqrt>},
      {"Sub", 1, binary<Function::sub>},
      {"Sum", 1, variadic<Function::add>},
      {"Tan", 7, unary<Function::tan>},
      {"Tanh", 1, unary<Function::tanh>},
      {"Where", 9, import_where},
      {"Xor", 1, binary<Function::bit_xor>},
  };
  return {"Arithmetic and logic", table};
}

}  // namespace ingot::frontend
