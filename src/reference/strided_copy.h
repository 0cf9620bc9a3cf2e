#pragma once

#include <ingot/tensor.h>

namespace ingot::reference {

/// Fills `result` from the elements of `input` at `offset + sum(strides[axis] * position[axis])`.
void copy_strided(const Tensor& input, int64_t offset, const Shape& strides, Tensor& result);

}  // namespace ingot::reference
