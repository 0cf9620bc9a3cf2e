#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "passes/magnitudes.h"
#include "passes/match.h"
#include "passes/measures.h"

// The estimates of elementwise products, quotients and powers.

namespace ingot::passes {
namespace {

/// Models multiply by it to make pixels of fractions.
constexpr double largest_pixel = 256;
/// How near an activation comes to 0, if nothing keeps it away.
constexpr double smallest_activation = 1e-6;
/// How many nodes are searched for what keeps a divisor from 0, or for the divisor of a reciprocal.
constexpr int deepest_search = 6;

/// `factor / divisor ^ power`.
struct Reciprocal {
  Value divisor;
  double power = 1;
  double factor = 1;
};

std::optional<Reciprocal> as_reciprocal(Value value, const Magnitudes& estimates) {
  double factor = 1;
  for (int depth = 0; depth < deepest_search; ++depth) {
    value = before_movement(value);
    if (value.is(Function::rsqrt)) return Reciprocal{value.input(0), 0.5, factor};
    if (value.is(Function::pow) && uniform_number(value.input(1)).value_or(0) < 0) {
      return Reciprocal{value.input(0), -*uniform_number(value.input(1)), factor};
    }
    if (value.is(Function::div) && estimates.is_constant(value.input(0))) {
      return Reciprocal{value.input(1), 1, factor * estimates[value.input(0)].magnitude};
    }
    if (!value.is(Function::mul) || estimates.is_constant(value.input(0)) == estimates.is_constant(value.input(1)))
      break;
    const int side = estimates.is_constant(value.input(0)) ? 0 : 1;
    factor *= estimates[value.input(side)].magnitude;
    value = value.input(1 - side);
  }
  return std::nullopt;
}

/// The Iota that `value` holds as floats.
const op::Iota* counted(Value value) {
  const Value source = before_movement(value);
  return source.is(Function::cast) ? source.input(0).as<op::Iota>() : nullptr;
}

bool is_fraction_of_positions(Value dividend, Value divisor) {
  const op::Iota* part = counted(dividend);
  const op::Iota* whole = counted(divisor);
  return part && whole && proves_non_negative(part->value) && proves_at_most(part->value, whole->value);
}

/// Whether a product is by a number for each channel, and a shift follows.
bool is_batch_normalization(Value product, const Uses& uses) {
  const Node* reader = uses.sole_reader(product);
  if (as_scaled(product) || reader == nullptr || reader->outputs.empty()) return false;
  const auto is_stored = [](Value input) { return before_movement(input).as<op::Constant>() != nullptr; };
  return reader->output().is(Function::add) && std::ranges::any_of(reader->inputs, is_stored);
}

}  // namespace

Estimate Magnitudes::estimate_product(Value value) const {
  for (const int side : {1, 0}) {
    const Value factor = value.input(side);
    const Value other = value.input(1 - side);
    if (is_constant(factor)) return estimate_scaled(value, other, (*this)[factor].magnitude);
    if (is_constant(other)) continue;
    if (const std::optional<Reciprocal> reciprocal = as_reciprocal(factor, *this)) {
      return times(estimate_quotient(other, reciprocal->divisor, reciprocal->power), reciprocal->factor);
    }
  }
  return product_of((*this)[value.input(0)], (*this)[value.input(1)]);
}

Estimate Magnitudes::estimate_scaled(Value value, Value x, double scale) const {
  const Estimate& before = (*this)[x];
  const Estimate scaled = times(before, scale);
  // Both of these are there to bring values to an ordinary size.
  const bool is_input = before.footing == Footing::input;
  const bool makes_pixels = is_input && scale <= largest_pixel && scaled.magnitude > ordinary_magnitude;
  const bool normalizes = (is_input || before.footing == Footing::layer) && before.magnitude <= largest_float16 &&
                          scale <= ordinary_magnitude && is_batch_normalization(value, uses_);
  if (!makes_pixels && !normalizes) return scaled;
  const double kept = std::min(before.magnitude, scaled.magnitude) / (normalizes ? batch_norm_allowance : 1);
  return {std::max(kept, ordinary_magnitude), Footing::rescaled, scaled.quiet_magnitude};
}

Estimate Magnitudes::estimate_division(Value value) const {
  const Value dividend = value.input(0);
  const Value divisor = value.input(1);
  if (is_integer(value.element())) return (*this)[dividend];
  const bool is_stored = before_movement(divisor).as<op::Constant>() != nullptr;
  if (is_stored) return estimate_scaled(value, dividend, 1 / smallest_magnitude(divisor));
  return estimate_quotient(dividend, divisor, 1);
}

Estimate Magnitudes::estimate_quotient(Value dividend, Value divisor, double power) const {
  const Estimate& above = (*this)[dividend];
  const Estimate& below = (*this)[divisor];
  const double least = std::pow(smallest_magnitude(divisor), power);
  const Estimate bound = {above.magnitude / least, std::max(above.footing, below.footing),
                          above.quiet_magnitude / std::pow(usual_divisor(divisor), power)};
  if (bound.footing <= Footing::position) {
    return {std::min(bound.magnitude, is_fraction_of_positions(dividend, divisor) ? 1 : standardized_magnitude),
            bound.footing};
  }
  const Value sum = before_movement(dividend);
  // A mean, which is no larger than its terms.
  const bool is_mean = power == 1 && is_total(dividend) && (is_total(divisor) || below.footing == Footing::position);
  const double ratio = above.magnitude / std::pow(below.magnitude, power);
  if (kinship_.measures(divisor, dividend) && ratio > 0) {
    return {std::min(std::max(ratio * standardized_magnitude, 1.0), bound.magnitude)};
  }
  if (is_mean && is_sum(sum)) return (*this)[sum.input(sum.as<op::Scatter>() ? 1 : 0)];
  if (is_mean && ratio > 0) return {std::max(ratio, ordinary_magnitude)};
  return bound;
}

/// Whether it is a sum, or a product of activations that holds one, but for a guard against 0.
bool Magnitudes::is_total(Value value) const {
  for (int depth = 0; depth < deepest_search; ++depth) {
    value = before_movement(value);
    if (value.as<op::MatMul>()) {
      return !is_constant(value.input(0)) && !is_constant(value.input(1));
    }
    const std::optional<WithNumber> guarded =
        with_number(value, value.is(Function::add) ? Function::add : Function::max);
    if (!guarded && !value.is(Function::cast)) break;
    value = guarded ? guarded->value : value.input(0);
  }
  return is_sum(value);
}

Estimate Magnitudes::estimate_power(Value base, double exponent) const {
  const Estimate& before = (*this)[base];
  if (exponent < 0) {
    return {std::pow(smallest_magnitude(base), exponent), before.footing, std::pow(usual_divisor(base), exponent)};
  }
  return {std::pow(before.magnitude, exponent), before.footing, std::pow(before.quiet_magnitude, exponent)};
}

/// At least 1. An exponential, as in a sigmoid, is taken to be small somewhere.
double Magnitudes::usual_divisor(Value divisor) const {
  const Estimate& below = (*this)[divisor];
  const bool is_sized = below.footing > Footing::position && below.magnitude < unbounded_magnitude;
  return std::max({is_sized ? below.magnitude / standardized_magnitude : 0, smallest_magnitude(divisor), 1.0});
}

/// 0 aside, by which no precision can divide.
double Magnitudes::smallest_magnitude(Value value, int depth) const {
  value = before_movement(value);
  if (const std::optional<double> number = uniform_number(value)) return *number == 0 ? 1 : std::abs(*number);
  if (const Tensor* floats = stored_floats(value)) return smallest_element(*floats);
  if (!is_float(value.element())) return 1;
  if (depth == deepest_search) return smallest_activation;
  const auto of_input = [&](int input) { return smallest_magnitude(value.input(input), depth + 1); };
  if (value.is(Function::cast) || value.is(Function::abs) || value.is(Function::neg)) return of_input(0);
  if (value.is(Function::sqrt)) return std::sqrt(of_input(0));
  if (value.is(Function::mul)) return of_input(0) * of_input(1);
  if (value.is(Function::pow) && uniform_number(value.input(1)).value_or(0) > 0) {
    return std::pow(of_input(0), *uniform_number(value.input(1)));
  }
  if (const auto clamp = as_clamp(value); clamp && clamp->low > 0) return clamp->low;
  if (const auto floored = with_number(value, Function::max); floored && floored->number > 0) return floored->number;
  const auto raised = with_number(value, Function::add);
  if (raised && raised->number > 0 && non_negative_.contains(raised->value)) return raised->number;
  return value.as<op::Reduce>() && non_negative_.contains(value.input(0)) ? of_input(0) : smallest_activation;
}

}  // namespace ingot::passes
