#pragma once

#include <ingot/tensor.h>

namespace ingot {

/// Floats are uniform in [-1, 1), integers in [0, 8), and booleans true half the time. The seed decides the elements.
Tensor random_tensor(DataType type, const Shape& shape, uint64_t seed);

}  // namespace ingot
