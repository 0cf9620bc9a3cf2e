// The builder's nodes that make or change elements one by one.

#include <algorithm>

#include "base/data_type.h"
#include "graph/builder_state.h"
#include "graph/domain.h"

namespace ingot {
namespace {

bool repeats_along(Value x, int axis) {
  const auto uses_axis = [&](const Expr& e) { return uses_index(e, axis); };
  if (const auto* iota = x.as<op::Iota>()) return !uses_axis(iota->value);
  const auto* reindex = x.as<op::Reindex>();
  return reindex != nullptr && std::ranges::none_of(reindex->source, uses_axis) &&
         std::ranges::none_of(reindex->guards, uses_axis);
}

/// Whether `x` reads in bounds even without its broadcast axes. An empty broadcast axis can hide a read that is out of
/// bounds.
bool always_reads_within_input(Value x) {
  const auto* reindex = x.as<op::Reindex>();
  if (reindex == nullptr) return true;
  for (int axis = 0; axis < x.input(0).rank(); ++axis) {
    const Expr& coordinate = reindex->source[axis];
    if (!proves_non_negative(coordinate) || !proves_less(coordinate, x.input(0).shape()[axis])) return false;
  }
  return true;
}

/// The axes along which the operands of a Map differ, if there are others along which they all repeat.
std::optional<Axes> distinct_axes(const Values& inputs) {
  const Dims& shape = inputs[0].shape();
  Axes distinct;
  bool saves_work = false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    const bool repeats = std::ranges::all_of(inputs, [&](Value x) { return repeats_along(x, axis); }) &&
                         (shape[axis].range().min > 0 || std::ranges::all_of(inputs, always_reads_within_input));
    saves_work = saves_work || repeats;
    if (!repeats) distinct.push_back(axis);
  }
  return saves_work ? std::optional(distinct) : std::nullopt;
}

/// Applies `make` to the distinct elements of the inputs, and repeats its result.
template <typename Make>
Value before_broadcast(Builder& builder, Values inputs, const Make& make) {
  const std::optional<Axes> axes = distinct_axes(inputs);
  if (!axes) return make(std::move(inputs));

  const Dims shape = inputs[0].shape();
  Dims narrow_shape;
  Position narrowing(shape.size(), 0);
  Position widening;
  for (const int axis : *axes) {
    narrowing[axis] = Expr::index(static_cast<int>(narrow_shape.size()), shape[axis]);
    narrow_shape.push_back(shape[axis]);
    widening.push_back(Expr::index(axis, shape[axis]));
  }
  for (Value& input : inputs) input = builder.reindex(input, narrow_shape, {narrowing});
  return builder.reindex(make(std::move(inputs)), shape, {std::move(widening)});
}

bool is_quantized_type(DataType type) {
  return (is_integer(type) && size_of(type) <= 4) || type == DataType::float8e4m3fn;
}

}  // namespace

Value Builder::constant(Tensor value) {
  Type type = {value.type(), to_dims(value.shape())};
  return state_->add(op::Constant{std::move(value)}, {}, std::move(type));
}

Value Builder::full(const Type& type, Scalar value) {
  Tensor element(type.element, {});
  set_element(element, 0, value);
  const Value scalar = constant(std::move(element));
  return type.shape.empty() ? scalar : state_->add(op::Reindex{}, {scalar}, type);
}

Value Builder::iota(Type type, Expr value) {
  if (const auto number = value.constant()) return full(type, *number);
  return state_->add(op::Iota{std::move(value)}, {}, std::move(type));
}

Value Builder::map(Function function, Values inputs) {
  ensure(function != Function::cast && function != Function::bitcast, "a conversion is given its target type");
  state_->expect_inputs(inputs, arity_of(function), name_of(function));
  const DataType argument = inputs.back().element();
  const bool has_condition = function == Function::select;
  if (has_condition) state_->expect_element(inputs[0], DataType::boolean, "the condition");
  for (size_t position = has_condition ? 1 : 0; position < inputs.size(); ++position) {
    if (inputs[position].element() != argument) {
      state_->fail_validation("the operands of {} differ in type: {} and {}", name_of(function),
                              to_string(inputs[position].type()), to_string(inputs.back().type()));
    }
  }
  if (!is_defined_for(function, argument)) {
    state_->fail_validation("there is no {} of {}", name_of(function), to_string(inputs.back().type()));
  }
  unify_shapes(*this, inputs);
  return before_broadcast(*this, std::move(inputs), [&](Values operands) {
    Type type = {is_comparison(function) ? DataType::boolean : argument, operands[0].shape()};
    return state_->add(op::Map{function}, std::move(operands), std::move(type));
  });
}

Value Builder::cast(Value x, DataType to, bool checks_overflow) {
  if (x.element() == to) return x;
  return before_broadcast(*this, {x}, [&](const Values& operands) {
    return state_->add(op::Map{Function::cast, checks_overflow}, operands, {to, operands[0].shape()});
  });
}

Value Builder::bitcast(Value x, DataType to) {
  if (x.element() == to) return x;
  if (size_of(x.element()) != size_of(to)) {
    state_->fail_validation("{} and {} differ in width", to_string(x.element()), to_string(to));
  }
  return before_broadcast(*this, {x}, [&](const Values& operands) {
    return state_->add(op::Map{Function::bitcast}, operands, {to, operands[0].shape()});
  });
}

Value Builder::reinterpret(Value x, Type type) {
  return state_->add(op::Reinterpret{}, {x}, std::move(type));
}

Value Builder::quantize(Value x, Value scale, Value zero_point) {
  state_->expect_float(x, "what is quantised");
  state_->expect_element(scale, DataType::float32, "the scale");
  if (!is_quantized_type(zero_point.element()))
    state_->fail_validation("it cannot quantize to {}", to_string(zero_point.element()));
  Values inputs = {x, scale, zero_point};
  Type type = {zero_point.element(), unify_shapes(*this, inputs)};
  return state_->add(op::Quantize{}, std::move(inputs), std::move(type));
}

Value Builder::dequantize(Value x, Value scale, Value zero_point) {
  if (!is_quantized_type(x.element())) state_->fail_validation("it cannot dequantize {}", to_string(x.element()));
  state_->expect_element(scale, DataType::float32, "the scale");
  state_->expect_element(zero_point, x.element(), "the zero point");
  Values inputs = {x, scale, zero_point};
  Type type = {DataType::float32, unify_shapes(*this, inputs)};
  return state_->add(op::Dequantize{}, std::move(inputs), std::move(type));
}

}  // namespace ingot
