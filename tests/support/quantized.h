#pragma once

#include <gtest/gtest.h>

#include "graph/ops.h"

// Operands and comparisons for quantised MatMuls and Convs.

namespace ingot::test {

/// Seeded. 8-bit elements use the whole of their type; other floats are uniform in [-1, 1).
Tensor random_quantized(DataType type, const Shape& shape, uint64_t seed);

/// The bias, scales and quant params for a reduction over K = `depth` such elements, chosen so that the result
/// sometimes saturates.
std::vector<Tensor> quantized_epilogue_inputs(DataType operand, DataType residual, DataType result, int64_t columns,
                                              int64_t depth);

/// A few 8-bit elements may be off by one quantisation step, as happens near a rounding tie. Wider types are compared
/// by `close_to`.
testing::AssertionResult within_a_step(const Tensor& got, const Tensor& want, double tolerance);

}  // namespace ingot::test
