#pragma once

#include "passes/magnitudes.h"

// How much a layer's constant weights amplify.

namespace ingot::passes {

/// How many times its input a channel of the result is.
struct Gain {
  double usual = 1;
  double largest = 1;
  double summing = 0;  ///< The largest among the channels whose weights have one sign, so that little cancels.
  double matched = 0;  ///< On the input that follows the signs of a channel's weights. 0 if it is not known.
  bool all_sum = false;
};

/// The terms in each of a layer's sums, or a large number if that has no bound.
double terms_in(const Product& layer);
/// `weights` is either operand. Those that are not stored are judged by their estimate or their scales.
Gain gain_of(const Product& layer, Value weights, const Magnitudes& estimates);

}  // namespace ingot::passes
