#pragma once

#include <ingot/tensor.h>

namespace ingot::passes {

/// The largest finite magnitude.
double amax_of(const Tensor& tensor);

}  // namespace ingot::passes
