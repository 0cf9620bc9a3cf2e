#pragma once

#include <ingot/tensor.h>

// What the elements of a constant say about the size of what is made of them.

namespace ingot::passes {

/// The largest finite magnitude.
double largest_element(const Tensor& tensor);
bool has_infinity(const Tensor& floats);
/// The smallest magnitude but 0.
double smallest_element(const Tensor& floats);

double root_mean_square(const Tensor& floats);

}  // namespace ingot::passes
