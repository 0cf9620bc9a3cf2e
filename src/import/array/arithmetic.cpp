#include "graph/inspect.h"
#include "import/array/coded.h"
#include "import/array/emitter.h"

namespace ingot::frontend {
namespace {

Array as_array(Emitter& emitter, const ArrayLike& operand, DataType type) {
  if (const auto* array = std::get_if<Array>(&operand.content)) return *array;
  if (const auto* size = std::get_if<Expr>(&operand.content)) return cast(emitter.iota({}, *size), type);
  return emitter.full(type, {}, std::get<Scalar>(operand.content));
}

/// Arithmetic on Iotas stays one expression, so that indexing by the result is a Reindex and not a Gather.
std::optional<Expr> as_index_arithmetic(Function function, const Values& inputs) {
  if (function != Function::add && function != Function::sub && function != Function::mul &&
      function != Function::min && function != Function::max) {
    return std::nullopt;
  }
  std::vector<SymbolicElement> arguments;
  for (const Value input : inputs) {
    if (input.element() != DataType::int64) return std::nullopt;
    if (const auto* iota = input.as<op::Iota>()) {
      // Leaves headroom against overflow. Hash arithmetic, which relies on wrapping, is left to run time.
      const Range range = iota->value.range();
      const int64_t limit = int64_t{1} << (function == Function::mul ? 32 : 61);
      if (range.min < -limit || range.max > limit) return std::nullopt;
      arguments.emplace_back(Ratio{iota->value});
    } else if (const auto number = uniform_value(input)) {
      arguments.emplace_back(*number);
    } else {
      return std::nullopt;
    }
  }
  const auto result = apply_symbolically(function, arguments, DataType::int64, DataType::int64);
  return result ? as_expr(*result) : std::nullopt;
}

}  // namespace

Array apply(Function function, const std::vector<ArrayLike>& operands) {
  const size_t first_typed = function == Function::select ? 1 : 0;
  Emitter* emitter = nullptr;
  std::optional<DataType> type;
  Dims shape;
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto* array = std::get_if<Array>(&operands[i].content);
    if (array == nullptr) continue;
    ensure(static_cast<bool>(*array), "an operand is present");
    emitter = &array->emitter();
    shape = common_shape(*emitter, shape, array->shape());
    if (i < first_typed) continue;
    if (type && *type != array->type()) {
      fail_validation("element types differ, {} and {}", to_string(*type), to_string(array->type()));
    }
    type = array->type();
  }
  ensure(emitter != nullptr, "one operand is an array");
  Values inputs;
  for (const ArrayLike& operand : operands) {
    inputs.push_back(broadcast_to(as_array(*emitter, operand, type.value_or(DataType::int64)), shape).value());
  }
  if (const auto value = as_index_arithmetic(function, inputs)) return emitter->iota(shape, *value);
  return emitter->wrap(emitter->builder().map(function, std::move(inputs)));
}

Array apply(Function function, const Array& x) {
  return x.emitter().wrap(x.emitter().builder().map(function, {x.value()}));
}

Array cast(const Array& x, DataType to) {
  if (is_coded(to)) return cast_with_options(x, to);
  return x.type() == to ? x.as_model_type(to) : x.emitter().wrap(x.emitter().builder().cast(x.value(), to));
}

Array promoted(const Array& x) {
  return x && is_half(x.type()) ? cast(x, DataType::float32) : x;
}

Array operator+(const Array& a, const ArrayLike& b) {
  return apply(Function::add, {a, b});
}

Array operator-(const Array& a, const ArrayLike& b) {
  return apply(Function::sub, {a, b});
}

Array operator*(const Array& a, const ArrayLike& b) {
  return apply(Function::mul, {a, b});
}

Array operator/(const Array& a, const ArrayLike& b) {
  return apply(Function::div, {a, b});
}

Array operator%(const Array& a, const ArrayLike& b) {
  return apply(Function::mod, {a, b});
}

Array operator&(const Array& a, const ArrayLike& b) {
  return apply(Function::bit_and, {a, b});
}

Array operator|(const Array& a, const ArrayLike& b) {
  return apply(Function::bit_or, {a, b});
}

Array operator<(const Array& a, const ArrayLike& b) {
  return apply(Function::less, {a, b});
}

Array operator<=(const Array& a, const ArrayLike& b) {
  return apply(Function::less_equal, {a, b});
}

Array operator>(const Array& a, const ArrayLike& b) {
  return apply(Function::less, {b, a});
}

Array operator>=(const Array& a, const ArrayLike& b) {
  return apply(Function::less_equal, {b, a});
}

Array operator+(double a, const Array& b) {
  return apply(Function::add, {a, b});
}

Array operator-(double a, const Array& b) {
  return apply(Function::sub, {a, b});
}

Array operator*(double a, const Array& b) {
  return apply(Function::mul, {a, b});
}

Array operator/(double a, const Array& b) {
  return apply(Function::div, {a, b});
}

Array operator-(const Array& x) {
  return apply(Function::neg, x);
}

Array operator~(const Array& x) {
  return apply(Function::bit_not, x);
}

Array equal(const Array& a, const ArrayLike& b) {
  return apply(Function::equal, {a, b});
}

Array is_nan(const Array& x) {
  return ~equal(x, x);
}

Array where(const Array& condition, const ArrayLike& then, const ArrayLike& otherwise) {
  return apply(Function::select, {condition, then, otherwise});
}

Array minimum(const Array& a, const ArrayLike& b) {
  return apply(Function::min, {a, b});
}

Array maximum(const Array& a, const ArrayLike& b) {
  return apply(Function::max, {a, b});
}

Array clamp(const Array& x, const ArrayLike& low, const ArrayLike& high) {
  return minimum(maximum(x, low), high);
}

}  // namespace ingot::frontend
