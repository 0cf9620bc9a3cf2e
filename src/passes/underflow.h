#pragma once

#include <ingot/tensor.h>

// What float16's smallest numbers do to a tensor.

namespace ingot::passes {

/// Whether it is float32, and more of its elements than chance explains would keep under 6 bits in float16.
bool has_tiny_elements(const Tensor& tensor);
/// With the elements that are subnormal in float16 rounded as there, and all others as they are.
Tensor with_underflow(const Tensor& floats);
/// Whether `got` is much further from `want` than float16's usual rounding would put it. Of integers, the
/// share that differ counts.
bool is_spoilt(const Tensor& got, const Tensor& want);

}  // namespace ingot::passes
