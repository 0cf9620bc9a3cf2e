#include "import/array/symbolic_element.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "reference/evaluate.h"

namespace ingot::frontend {
namespace {

/// Larger constants, such as the INT64_MAX that stands for "to the end", would overflow in expressions.
constexpr int64_t largest_factor = int64_t{1} << 32;

bool is_whole(const Ratio& x) {
  return x.denominator == 1;
}

/// Whether a float holds `x` unrounded, as long as sizes stay below 2^24 or so.
bool is_exact(const Ratio& x) {
  const auto denominator = x.denominator.constant();
  return denominator && std::has_single_bit(static_cast<uint64_t>(*denominator));
}

std::optional<Ratio> as_ratio(const SymbolicElement& element) {
  if (const auto* ratio = std::get_if<Ratio>(&element)) return *ratio;
  const auto* scalar = std::get_if<Scalar>(&element);
  if (scalar == nullptr || !(std::abs(scalar->real()) <= largest_factor)) return std::nullopt;
  for (int64_t denominator = 1; denominator <= 1024; denominator *= 2) {
    const double numerator = scalar->real() * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) return Ratio{static_cast<int64_t>(numerator), denominator};
  }
  return std::nullopt;
}

Expr truncated_quotient(const Expr& a, const Expr& b) {
  if (proves_non_negative(a)) return floor_div(a, b);
  if (const auto exact = exact_quotient(a, b)) return *exact;
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

bool holds_every_value(DataType type, const Expr& value) {
  // Exporters keep sizes in any type of 32 bits or more, and expect them to fit.
  if (size_of(type) >= 4) return !is_unsigned(type) || proves_non_negative(value);
  return !is_float(type) && value.range().min >= lowest_of(type).integer() &&
         value.range().max <= highest_of(type).integer();
}

std::optional<Ratio> apply_to_one(Function function, const Ratio& x, DataType result) {
  const auto& [top, bottom] = x;
  switch (function) {
    case Function::neg: return Ratio{-top, bottom};
    case Function::abs: return Ratio{max(top, -top), bottom};
    case Function::relu: return Ratio{max(top, 0), bottom};
    case Function::sign: return Ratio{min(max(top, -1), 1)};
    case Function::floor: return Ratio{floor_div(top, bottom)};
    case Function::ceil: return Ratio{ceil_div(top, bottom)};
    case Function::round: return is_whole(x) ? std::optional(x) : std::nullopt;
    case Function::bit_not: return Ratio{(result == DataType::boolean ? 1 : -1) - top};
    case Function::cast:
      if (result == DataType::boolean) return Ratio{1 - is_equal(top, 0)};
      return is_float(result) ? x : Ratio{truncated_quotient(top, bottom)};
    default: return std::nullopt;
  }
}

std::optional<Ratio> apply_to_integers(Function function, const Expr& a, const Expr& b, DataType type) {
  const bool is_boolean = type == DataType::boolean;
  if (is_boolean && function == Function::bit_and) return Ratio{min(a, b)};
  if (is_boolean && function == Function::bit_or) return Ratio{max(a, b)};
  if (is_boolean && function == Function::bit_xor) return Ratio{1 - is_equal(a, b)};
  if (!proves_non_negative(b) || b == 0) return std::nullopt;
  switch (function) {
    case Function::div: return Ratio{truncated_quotient(a, b)};
    case Function::mod: return Ratio{mod(a, b)};
    case Function::fmod: return Ratio{proves_non_negative(a) ? mod(a, b) : a - truncated_quotient(a, b) * b};
    case Function::pow: return b == 2 ? std::optional(Ratio{a * a}) : std::nullopt;
    default: return std::nullopt;
  }
}

std::optional<Ratio> apply_to_two(Function function, const Ratio& x, const Ratio& y, DataType type) {
  const bool both_exact = is_exact(x) && is_exact(y);
  // Rounding never moves a quotient past an integer, so an inexact one can still be compared with, or added to, an
  // integer.
  if (!both_exact && !is_whole(x) && !is_whole(y)) return std::nullopt;
  const bool alike = x.denominator == y.denominator;
  const Expr common = alike ? x.denominator : x.denominator * y.denominator;
  const Expr a = alike ? x.numerator : x.numerator * y.denominator;
  const Expr b = alike ? y.numerator : y.numerator * x.denominator;
  switch (function) {
    case Function::add: return Ratio{a + b, common};
    case Function::sub: return Ratio{a - b, common};
    case Function::min: return Ratio{min(a, b), common};
    case Function::max: return Ratio{max(a, b), common};
    case Function::equal: return Ratio{is_equal(a, b)};
    case Function::less: return Ratio{is_less(a, b)};
    case Function::less_equal: return Ratio{1 - is_less(b, a)};
    default: break;
  }
  if (!both_exact) return std::nullopt;
  if (function == Function::mul) return Ratio{x.numerator * y.numerator, x.denominator * y.denominator};
  if (function == Function::div && b.is_constant() && b.offset() < 0) {
    return is_float(type) ? Ratio{-a, -b} : Ratio{truncated_quotient(-a, -b)};
  }
  if (function == Function::div && is_float(type)) {
    return proves_non_negative(b) && b != 0 ? std::optional(Ratio{a, b}) : std::nullopt;
  }
  return common == 1 ? apply_to_integers(function, a, b, type) : std::nullopt;
}

std::optional<SymbolicElement> select_symbolically(std::span<const SymbolicElement> arguments, DataType type) {
  const auto condition = as_expr(arguments[0]);
  if (!condition) return std::nullopt;
  if (const auto truth = condition->constant()) return arguments[*truth != 0 ? 1 : 2];
  const auto a = as_ratio(arguments[1]), b = as_ratio(arguments[2]);
  if (!a || !b || !is_whole(*a) || !is_whole(*b)) return std::nullopt;
  return element_from(select(*condition, a->numerator, b->numerator), type);
}

/// The min or max of a size and a sentinel such as INT64_MAX.
std::optional<SymbolicElement> bound_by_sentinel(Function function, std::span<const SymbolicElement> arguments) {
  for (const int side : {0, 1}) {
    const auto* scalar = std::get_if<Scalar>(&arguments[side]);
    if (scalar == nullptr || !(std::abs(scalar->real()) >= 0x1p62)) continue;
    return arguments[(scalar->real() > 0) == (function == Function::max) ? side : 1 - side];
  }
  return std::nullopt;
}

template <typename Kind>
bool holds(const SymbolicElement& element) {
  return std::holds_alternative<Kind>(element);
}

}  // namespace

std::optional<Expr> as_expr(const SymbolicElement& element) {
  const auto* scalar = std::get_if<Scalar>(&element);
  if (scalar != nullptr && !scalar->is_real()) return scalar->integer();
  const auto ratio = as_ratio(element);
  return ratio && is_whole(*ratio) ? std::optional(ratio->numerator) : std::nullopt;
}

SymbolicElement element_from(const Expr& value, DataType type) {
  if (const auto constant = value.constant()) return Scalar(*constant).as(type);
  return Ratio{value};
}

std::optional<SymbolicElement> apply_symbolically(Function function, std::span<const SymbolicElement> arguments,
                                                  DataType argument, DataType result) {
  if (function == Function::select) return select_symbolically(arguments, result);
  if (std::ranges::any_of(arguments, holds<Unknown>)) return std::nullopt;
  if (std::ranges::all_of(arguments, holds<Scalar>)) {
    std::vector<Scalar> scalars;
    for (const SymbolicElement& each : arguments) scalars.push_back(std::get<Scalar>(each));
    return reference::apply(function, scalars, argument, result);
  }
  if (argument == DataType::uint64) return std::nullopt;
  const auto x = as_ratio(arguments.front()), y = as_ratio(arguments.back());
  if (!x || !y) {
    const bool is_bound = function == Function::min || function == Function::max;
    return is_bound ? bound_by_sentinel(function, arguments) : std::nullopt;
  }
  const auto value =
      arguments.size() == 1 ? apply_to_one(function, *x, result) : apply_to_two(function, *x, *y, argument);
  if (!value || (result != DataType::boolean && !holds_every_value(result, value->numerator))) return std::nullopt;
  if (const auto whole = exact_quotient(value->numerator, value->denominator)) return element_from(*whole, result);
  return *value;
}

}  // namespace ingot::frontend
