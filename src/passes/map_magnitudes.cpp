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

Estimate at_most(double limit, const Estimate& argument) {
  return clamped(argument, -limit, limit);
}

/// Of a select that compares something with 0: what it picks above, and what below.
std::pair<Value, Value> options_by_sign(Value choice) {
  if (!choice.is(Function::select)) return {};
  const Value condition = choice.input(0);
  if (!condition.is(Function::less) && !condition.is(Function::less_equal)) return {};
  if (uniform_number(condition.input(0)) == 0.0) return {choice.input(1), choice.input(2)};
  if (uniform_number(condition.input(1)) == 0.0) return {choice.input(2), choice.input(1)};
  return {};
}

/// Whether it is `(1 - z) * a + z * b`.
bool is_blend(Value sum) {
  if (!sum.is(Function::add) || !sum.input(0).is(Function::mul) || !sum.input(1).is(Function::mul)) return false;
  const auto complements = [](Value rest, Value share) {
    rest = before_movement(rest);
    return rest.is(Function::sub) && uniform_number(rest.input(0)) == 1.0 &&
           before_movement(rest.input(1)) == before_movement(share);
  };
  const auto match = [&](Value a, Value b) { return complements(a, b) || complements(b, a); };
  const Values& left = sum.input(0).node().inputs;
  return std::ranges::find_first_of(left, sum.input(1).node().inputs, match) != left.end();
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
    case Function::bit_not: return is_unsigned(value.element()) ? Estimate{unbounded_magnitude} : first;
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
    case Function::log: return {.magnitude = largest_logarithm, .footing = Footing::bounded, .holds_infinity = true};
    case Function::bitcast: return {};
    case Function::cast:
    case Function::shift_right: return first;
    case Function::bit_and: return estimate_bit_and(value);
    case Function::min:
    case Function::max:
    case Function::select: return estimate_choice(value);
    default: return of_inputs(value, either);
  }
}

Estimate Magnitudes::estimate_sum(Value value) const {
  const Value a = value.input(0);
  const Value b = value.input(1);
  if (value.is(Function::sub) && b.is(Function::floor) && b.input(0) == a) return {1, Footing::bounded};
  if (is_blend(value)) return either((*this)[a], (*this)[b]);
  Estimate sum = sum_of((*this)[a], (*this)[b]);
  // In a loop, the same term may be added on each trip.
  const bool is_steady = loops_ > 0 && sum.footing > Footing::bounded;
  if (is_steady || non_negative_.contains(value) || kinship_.are_kin(a, b)) {
    sum.magnitude = (*this)[a].magnitude + (*this)[b].magnitude;
  }
  return sum;
}

Estimate Magnitudes::estimate_bit_and(Value value) const {
  Estimate kept = of_inputs(value, either);
  for (const Value input : value.node().inputs) {
    if (is_unsigned(input.element()) || non_negative_.contains(input)) {
      kept.magnitude = std::min(kept.magnitude, (*this)[input].magnitude);
    }
  }
  return kept;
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
  if (const std::optional<Clamp> clamp = as_clamp(value)) {
    return clamped((*this)[clamp->argument], clamp->low, clamp->high);
  }
  Estimate choice = of_inputs(value, value.is(Function::max) ? either : one_of);
  double quiet = 0;
  double tame = 0;
  for (const Value input : value.node().inputs) {
    const Estimate& option = (*this)[input];
    if (input.element() != value.element() || is_constant(input)) continue;
    quiet = std::max(quiet, option.quiet_magnitude);
    if (option.magnitude <= largest_float16) tame = std::max({tame, option.magnitude, ordinary_magnitude});
  }
  // A constant limit does not make small values larger.
  if (quiet > 0) choice.quiet_magnitude = std::min(choice.quiet_magnitude, quiet);
  // Beside an ordinary activation, as in ELU, an exponential is chosen only while it is tame.
  const auto [for_positives, for_negatives] = options_by_sign(value);
  const bool may_tame =
      value.is(Function::min) || (for_positives && (*this)[for_positives].magnitude <= largest_float16);
  if (may_tame && tame > 0 && choice.magnitude > largest_float32) {
    const std::optional<WithNumber> scaled = for_negatives ? as_scaled(for_negatives) : std::nullopt;
    choice.magnitude = std::max(tame, scaled ? std::abs(scaled->number) : 0);
  }
  return choice;
}

}  // namespace ingot::passes
