#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/data_type.h"
#include "passes/magnitudes.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

constexpr double largest_float32 = std::numeric_limits<float>::max();
/// No float32 has a logarithm beyond it.
constexpr double largest_logarithm = 104;

Estimate at_most(double magnitude, const Estimate& argument) {
  return {std::min(argument.magnitude, magnitude), Footing::bounded, std::min(argument.quiet_magnitude, magnitude)};
}

/// Of a select that compares something with 0: what it picks where that is above.
Value option_for_positives(Value choice) {
  if (!choice.is(Function::select)) return {};
  const Value condition = choice.input(0);
  if (!condition.is(Function::less) && !condition.is(Function::less_equal)) return {};
  if (uniform_number(condition.input(0)) == 0.0) return choice.input(1);
  return uniform_number(condition.input(1)) == 0.0 ? choice.input(2) : Value{};
}

}  // namespace

Estimate Magnitudes::estimate_map(Value value) const {
  const Estimate& first = (*this)[value.input(0)];
  switch (value.as<op::Map>()->function) {
    case Function::add:
    case Function::sub: return estimate_sum(value);
    case Function::mul: return estimate_product(value);
    case Function::div: return estimate_division(value);
    case Function::rsqrt: return estimate_power(value.input(0), -0.5);
    case Function::sqrt: return estimate_power(value.input(0), 0.5);
    case Function::pow: {
      const std::optional<double> exponent = uniform_number(value.input(1));
      return exponent ? estimate_power(value.input(0), *exponent) : Estimate{unbounded_magnitude};
    }
    case Function::exp:
    case Function::expm1:
    case Function::sinh:
    case Function::cosh: return estimate_exponential(value);
    case Function::tan:
    case Function::shift_left: return {unbounded_magnitude};
    case Function::sigmoid:
    case Function::sign:
    case Function::cos: return {1, Footing::bounded};
    case Function::acos: return {std::numbers::pi, Footing::bounded};
    case Function::sin:
    case Function::tanh:
    case Function::erf: return at_most(1, first);
    case Function::atan: return at_most(std::numbers::pi / 2, first);
    case Function::log1p:
      if (non_negative_.contains(value.input(0))) return at_most(std::log1p(first.magnitude), first);
      [[fallthrough]];
    case Function::log: return {largest_logarithm, Footing::bounded};
    case Function::bitcast: return {};
    case Function::cast:
    case Function::shift_right: return first;
    case Function::bit_and: return at_most((*this)[value.input(1)].magnitude, first);
    case Function::min:
    case Function::max:
    case Function::select: return estimate_choice(value);
    default: return any_input(value);
  }
}

Estimate Magnitudes::estimate_sum(Value value) const {
  const Value a = value.input(0);
  const Value b = value.input(1);
  if (value.is(Function::sub) && b.is(Function::floor) && b.input(0) == a) return {1, Footing::bounded};
  Estimate sum = sum_of((*this)[a], (*this)[b]);
  if (value.is(Function::add) && (a == b || non_negative_.contains(value))) {
    sum.magnitude = (*this)[a].magnitude + (*this)[b].magnitude;
  }
  return sum;
}

Estimate Magnitudes::estimate_exponential(Value value) const {
  const Value exponent = value.input(0);
  const std::optional<WithNumber> capped = with_number(exponent, Function::min);
  const bool is_negated = exponent.is(Function::neg) && non_negative_.contains(exponent.input(0));
  const bool is_one_sided = value.is(Function::exp) || value.is(Function::expm1);
  const double reach = (*this)[exponent].magnitude;
  if (is_one_sided && (is_negated || (capped && capped->number == 0))) {
    return {1, Footing::bounded, value.is(Function::exp) ? std::max(std::exp(-reach), 1 / unbounded_magnitude) : 1};
  }
  return {std::exp(reach)};
}

Estimate Magnitudes::estimate_choice(Value value) const {
  if (const auto clamp = as_clamp(value)) {
    const double limit = std::max(std::abs(clamp->low), std::abs(clamp->high));
    return at_most(limit, either((*this)[clamp->argument], {std::max({clamp->low, -clamp->high, 0.0}), {}, 0}));
  }
  Estimate choice = any_input(value);
  double quiet = 0;
  double tame = 0;
  for (const Value input : value.node().inputs) {
    const Estimate& option = (*this)[input];
    if (input.element() != value.element() || option.footing == Footing::constant) continue;
    quiet = std::max(quiet, option.quiet_magnitude);
    if (option.magnitude <= largest_float16) tame = std::max({tame, option.magnitude, ordinary_magnitude});
  }
  // A constant limit does not make small values larger.
  if (quiet > 0) choice.quiet_magnitude = quiet;
  // Beside an ordinary activation, as in ELU, an exponential is chosen only while it is tame.
  const Value upper = option_for_positives(value);
  const bool may_tame = value.is(Function::min) || (upper && (*this)[upper].magnitude <= largest_float16);
  if (may_tame && tame > 0 && choice.magnitude > largest_float32) choice.magnitude = tame;
  return choice;
}

}  // namespace ingot::passes
