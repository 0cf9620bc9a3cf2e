#include "passes/estimate.h"

#include <algorithm>
#include <cmath>

namespace ingot::passes {

namespace {

/// Below the limit, most elements would be subnormal.
bool underflows(const Estimate& estimate) {
  return estimate.quiet_magnitude > 0 && estimate.quiet_magnitude < 0x1p-12;
}

}  // namespace

bool suits_float16(const Estimate& estimate) {
  return estimate.magnitude <= largest_float16 && !underflows(estimate);
}

Estimate either(const Estimate& a, const Estimate& b) {
  return {std::max(a.magnitude, b.magnitude), std::max(a.footing, b.footing),
          std::max(a.quiet_magnitude, b.quiet_magnitude), a.holds_infinity || b.holds_infinity};
}

Estimate one_of(const Estimate& a, const Estimate& b) {
  Estimate one = either(a, b);
  for (const Estimate& option : {a, b}) {
    if (underflows(option) && option.footing != Footing::constant) one.quiet_magnitude = option.quiet_magnitude;
  }
  return one;
}

Estimate sum_of(const Estimate& a, const Estimate& b) {
  Estimate sum = either(a, b);
  if (is_derived(sum.footing)) {
    sum.magnitude = a.magnitude + b.magnitude;  // A transformer's blocks write their outliers to the same channels.
  } else if (sum.magnitude > standardized_magnitude || sum.footing > Footing::bounded) {
    sum.magnitude = std::sqrt(a.magnitude * a.magnitude + b.magnitude * b.magnitude);  // Others seldom peak together.
  }
  return sum;
}

Estimate product_of(const Estimate& a, const Estimate& b) {
  return {a.magnitude * b.magnitude, std::max(a.footing, b.footing), a.quiet_magnitude * b.quiet_magnitude,
          a.holds_infinity || b.holds_infinity};
}

Estimate clamped(const Estimate& estimate, double low, double high) {
  const double limit = std::max(std::abs(low), std::abs(high));
  if (!std::isfinite(limit)) {
    return {std::max({estimate.magnitude, low, -high}), estimate.footing, estimate.quiet_magnitude};
  }
  const double reach = estimate.holds_infinity ? limit : std::max({estimate.magnitude, low, -high});
  return {std::min(reach, limit), Footing::bounded, std::min(estimate.quiet_magnitude, limit)};
}

Estimate times(const Estimate& estimate, double factor) {
  return product_of(estimate, {factor, Footing::constant, factor});
}

}  // namespace ingot::passes
