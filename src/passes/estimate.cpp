#include "passes/estimate.h"

#include <algorithm>
#include <cmath>

namespace ingot::passes {

bool suits_float16(const Estimate& estimate) {
  // Below the lower limit, most elements would be subnormal.
  const bool underflows = estimate.quiet_magnitude > 0 && estimate.quiet_magnitude < 0x1p-12;
  return estimate.magnitude <= largest_float16 && !underflows;
}

Estimate either(const Estimate& a, const Estimate& b) {
  return {std::max(a.magnitude, b.magnitude), std::max(a.footing, b.footing),
          std::max(a.quiet_magnitude, b.quiet_magnitude)};
}

Estimate sum_of(const Estimate& a, const Estimate& b) {
  Estimate sum = either(a, b);
  // A transformer's blocks write their outliers to the same channels. Other terms seldom peak together.
  if (is_derived(sum.footing)) sum.magnitude = a.magnitude + b.magnitude;
  if (sum.footing >= Footing::input) sum.magnitude = std::hypot(a.magnitude, b.magnitude);
  return sum;
}

Estimate product_of(const Estimate& a, const Estimate& b) {
  return {a.magnitude * b.magnitude, std::max(a.footing, b.footing), a.quiet_magnitude * b.quiet_magnitude};
}

Estimate times(const Estimate& estimate, double factor) {
  return product_of(estimate, {factor, Footing::constant, factor});
}

}  // namespace ingot::passes
