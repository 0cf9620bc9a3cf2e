#pragma once

#include <ingot/tensor.h>

#include <span>

namespace ingot::rehearsal {

/// The largest finite magnitude.
float peak_of(std::span<const float> row);

enum class Seek { loud, loud_and_faint };

/// If the sample has missed a row of `known` that is far louder or fainter than any of its own, one of them is
/// replaced by it, or in another layout scaled to its size.
Tensor with_outliers_of(const Tensor& known, const Tensor& sample, Seek seek);

}  // namespace ingot::rehearsal
