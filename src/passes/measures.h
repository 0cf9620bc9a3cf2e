#pragma once

#include <ingot/tensor.h>

// What the elements of a float32 constant say about the size of what is made of them.

namespace ingot::passes {

/// The largest finite magnitude.
double largest_element(const Tensor& floats);
/// The smallest magnitude but 0.
double smallest_element(const Tensor& floats);

/// How many times its input a layer's result is.
struct Gain {
  double usual = 1;
  double largest = 1;    ///< Of any one channel.
  bool adds_up = false;  ///< The weights have mostly one sign, so that little cancels.
};

/// Of weights that lie as [groups of terms, channels, terms].
Gain gain_of(const Tensor& floats, int64_t channels, int64_t terms);

}  // namespace ingot::passes
