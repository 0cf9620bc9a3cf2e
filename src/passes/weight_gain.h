#pragma once

#include "passes/magnitudes.h"

// How much a layer's constant weights amplify.

namespace ingot::passes {

/// About how many times their root mean square the largest of a channel's weights is.
constexpr double peak_of_weights = 4;

/// How many times its input a channel of the result is.
struct Gain {
  double usual = 1;
  double largest = 1;
  double summing = 0;  ///< The largest among the channels whose weights have one sign, so that nothing cancels.
};

/// The terms in each of a layer's sums, or a large number if that has no bound.
double terms_in(const Product& layer);
/// `weights` is either operand. Those that are not stored as floats are judged by their estimate or their scales.
Gain gain_of(const Product& layer, Value weights, const Magnitudes& estimates);

}  // namespace ingot::passes
