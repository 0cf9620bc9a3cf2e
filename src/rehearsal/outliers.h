#pragma once

#include <ingot/tensor.h>

namespace ingot::rehearsal {

/// Among the rows of a float32 tensor that are not all zero, by their largest finite magnitudes.
struct Outliers {
  int64_t loudest_row = 0;
  int64_t faintest_row = 0;
  float loudest = 0;
  float faintest = 0;
};

Outliers find_outliers(const Tensor& floats, int64_t columns);

enum class Seek { loud, loud_and_faint };

/// If the sample has missed a row of `known` that is far louder or fainter than any of its own, one of them is
/// replaced by it, or in another layout scaled to its size.
Tensor with_outliers_of(const Tensor& known, const Tensor& sample, Seek seek);

}  // namespace ingot::rehearsal
