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

/// If the sample has missed a row of `known` that is far louder or fainter than any of its own, one of them is scaled
/// to stand for it.
Tensor with_outliers_of(const Tensor& known, const Tensor& sample);

}  // namespace ingot::rehearsal
