#pragma once

#include <ingot/tensor.h>

namespace ingot::passes {

/// The largest finite magnitude.
double largest_element(const Tensor& tensor);

}  // namespace ingot::passes
