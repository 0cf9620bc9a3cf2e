#pragma once

#include <ingot/tensor.h>

namespace ingot {

/// Data for an input of another type. Floats may be rounded; any other change of a value is refused.
Tensor converted(const Tensor& from, DataType type);

}  // namespace ingot
