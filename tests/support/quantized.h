#pragma once

#include <gtest/gtest.h>

#include "graph/ops.h"

// Operands and comparisons for quantized products.

namespace ingot::test {

/// Seeded. 8-bit elements use the whole of their type; other floats are uniform in [-1, 1).
Tensor random_steps(DataType type, const Shape& shape, uint64_t seed);

/// The bias, the scales and the grids that bring sums of `depth` such elements to a result which sometimes saturates.
std::vector<Tensor> quantized_terms(DataType operand, DataType residual, DataType result, int64_t columns,
                                    int64_t depth);

/// 8-bit elements may be neighbours on their grid, where rounding tips the other way, but few of them.
/// Wider ones are compared as by `close_to`.
testing::AssertionResult within_a_step(const Tensor& got, const Tensor& want, double tolerance);

}  // namespace ingot::test
