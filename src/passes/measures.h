#pragma once

#include <ingot/tensor.h>

#include <span>

// What the elements of a tensor say about the size of what is made of them.

namespace ingot::passes {

std::span<const float> elements_of(const Tensor& floats);
/// The largest finite magnitude.
double largest_element(const Tensor& tensor);
bool has_infinity(const Tensor& floats);
/// The smallest magnitude but 0.
double smallest_element(const Tensor& floats);

double root_mean_square(const Tensor& floats);

}  // namespace ingot::passes
