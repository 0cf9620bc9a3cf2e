#pragma once

#include <ingot/tensor.h>

// What the elements of a float32 constant say about the size of what is made of them.

namespace ingot::passes {

/// The largest finite magnitude.
double largest_element(const Tensor& floats);
/// The smallest magnitude but 0.
double smallest_element(const Tensor& floats);

struct Moments {
  double mean = 0;
  double root_mean_square = 0;
};

Moments moments_of(const Tensor& floats);
bool has_negative_element(const Tensor& floats);

}  // namespace ingot::passes
