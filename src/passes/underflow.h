#pragma once

#include <ingot/tensor.h>

// What float16's smallest numbers do to a tensor. An element is tiny if it would keep under 6 bits.

namespace ingot::passes {

constexpr float tiny = 0x1p-18F;

/// Whether it is float32, and a whole row or column is tiny, or more elements are than chance explains.
bool has_tiny_elements(const Tensor& tensor);
/// With the elements that are subnormal in float16 rounded as there, and all others as they are.
Tensor with_underflow(const Tensor& floats);

/// Where `got` is much further from `want` than float16's usual rounding would put it.
enum class Damage { none, to_a_line, overall };
/// Of integers, the share that differ counts.
Damage damage_to(const Tensor& got, const Tensor& want);

}  // namespace ingot::passes
