#pragma once

#include <ingot/tensor.h>

namespace ingot::reference {

/// Fills `result` from the elements of `input` at `offset + sum(strides[axis] * position[axis])`.
void copy_strided(const Tensor& input, int64_t offset, const Shape& strides, Tensor& result);

/// Swaps the last two axes, of elements of at most 4 bytes.
Tensor transposed_matrices(const Tensor& tensor);

}  // namespace ingot::reference
