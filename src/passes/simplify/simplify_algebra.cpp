#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/data_type.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// A constant whose elements are all the same, as a broadcast, which the other rules can see through.
Value as_broadcast_scalar(Rewriter& rewriter, Value old) {
  const Tensor& tensor = old.as<op::Constant>()->value;
  if (tensor.element_count() < 2) return {};
  const auto* bytes = static_cast<const char*>(tensor.raw_data());
  const size_t width = size_of(tensor.type());
  if (std::memcmp(bytes, bytes + width, tensor.byte_count() - width) != 0) return {};
  const Scalar element = element_at(tensor, 0);
  return std::isnan(element.real()) ? Value() : rewriter.builder().full(old.type(), element);
}

/// Whether every value of `from` survives a cast to `to`.
bool holds_all_of(DataType to, DataType from) {
  if (from == DataType::boolean) return true;
  if (size_of(to) <= size_of(from)) return false;
  return is_float(to) || (is_integer(from) && (is_unsigned(from) || !is_unsigned(to)));
}

Value simplify_cast(Builder& builder, Value x, DataType to) {
  if (!x.is(Function::cast)) return {};
  const Value origin = x.input(0);
  // Integer casts wrap but float-to-integer casts saturate, so going through a float changes a cast to a narrower
  // integer.
  const bool may_saturate = is_integer(origin.element()) && is_float(x.element()) && is_integer(to) &&
                            to != origin.element() && !holds_all_of(to, origin.element());
  return holds_all_of(x.element(), origin.element()) && !may_saturate ? builder.cast(origin, to) : Value();
}

Value simplify_power(Builder& builder, Value x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return builder.map(Function::mul, {x, x});
  if (exponent == 3) return builder.map(Function::mul, {builder.map(Function::mul, {x, x}), x});
  if (!is_float(x.element())) return {};
  if (exponent == 0.5) return builder.map(Function::sqrt, {x});
  if (exponent == -0.5) return builder.map(Function::rsqrt, {x});
  if (exponent == -1) return builder.map(Function::div, {builder.full(x.type(), 1), x});
  return {};
}

/// `must_be_exact`: 49 * (1 / 49) is just below 1, which a floor would show.
Value simplify_quotient(Builder& builder, Value x, Value divisor, bool must_be_exact) {
  const std::optional<double> number = uniform_number(divisor);
  if (number == 1) return x;
  if (!is_float(x.element())) return {};
  if (uniform_number(x) == 1 && divisor.is(Function::sqrt) && !must_be_exact) {
    return builder.map(Function::rsqrt, {divisor.input(0)});
  }
  if (!number || x.element() != DataType::float32 || !std::isnormal(static_cast<float>(1 / *number))) return {};
  int exponent = 0;
  const bool is_power_of_two = std::abs(std::frexp(*number, &exponent)) == 0.5;
  return is_power_of_two || !must_be_exact ? scale_by(builder, x, 1 / *number) : Value();
}

Value simplify_select(Builder& builder, Value condition, Value then, Value otherwise) {
  if (const auto known = uniform_number(condition)) return *known != 0 ? then : otherwise;
  if (then == otherwise) return then;
  if (condition.is(Function::bit_not)) return builder.map(Function::select, {condition.input(0), otherwise, then});
  return {};
}

/// A commutative function of `x` and a number.
Value simplify_with_number(Builder& builder, Function function, Value x, Value other) {
  const std::optional<double> number = uniform_number(other);
  if (!number) return {};
  const bool is_boolean = x.element() == DataType::boolean;
  switch (function) {
    case Function::add:
    case Function::bit_xor: return number == 0 ? x : Value();
    case Function::mul: return number == 1 ? x : Value();
    case Function::bit_and: return number == 0 ? other : is_boolean ? x : Value();
    case Function::bit_or: return number == 0 ? x : is_boolean ? other : Value();
    case Function::min: return number == INFINITY ? x : Value();
    case Function::max:
      if (number == 0 && is_float(x.element())) return builder.map(Function::relu, {x});
      return number == -INFINITY ? x : Value();
    default: return {};
  }
}

Value simplify_map(Builder& builder, Value old, const Values& in, bool must_be_exact) {
  const Function function = old.as<op::Map>()->function;
  switch (function) {
    case Function::cast: return simplify_cast(builder, in[0], old.element());
    case Function::select: return simplify_select(builder, in[0], in[1], in[2]);
    case Function::div: return simplify_quotient(builder, in[0], in[1], must_be_exact);
    case Function::sub: return uniform_number(in[1]) == 0 ? in[0] : Value();
    case Function::neg:
    case Function::bit_not: return in[0].is(function) ? in[0].input(0) : Value();
    case Function::relu:
    case Function::abs: return in[0].is(function) ? in[0] : Value();
    case Function::pow: {
      const std::optional<double> exponent = uniform_number(in[1]);
      return exponent ? simplify_power(builder, in[0], *exponent) : Value();
    }
    default: break;
  }
  if (in.size() != 2) return {};
  const Value simpler = simplify_with_number(builder, function, in[0], in[1]);
  return simpler ? simpler : simplify_with_number(builder, function, in[1], in[0]);
}

/// A quick filter: every rule except select's needs an operand that is a constant, or a result of the same function.
bool may_simplify(const Rewriter& rewriter, Value old) {
  const Values& inputs = old.node().inputs;
  if (inputs.size() == 1 && rewriter.peek(inputs[0]).is(old.as<op::Map>()->function)) return true;
  const auto is_number = [&](Value input) { return uniform_number(rewriter.peek(input)).has_value(); };
  return old.is(Function::select) || std::ranges::any_of(inputs, is_number);
}

}  // namespace

Graph simplify_algebra(const Graph& graph) {
  const ValueSet exact = values_feeding(graph, is_discontinuous);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (old.as<op::Constant>()) return as_broadcast_scalar(rewriter, old);
    if (!old.as<op::Map>() || !may_simplify(rewriter, old)) return {};
    return simplify_map(rewriter.builder(), old, rewriter.inputs_of(old.node()), exact.contains(old));
  });
}

}  // namespace ingot::passes
