#pragma once

#include <gtest/gtest.h>
#include <ingot/tensor.h>

#include <functional>

namespace ingot::test {

/// Seeded. Floats are uniform in [-1, 1), integers in [0, 8), and booleans even.
Tensor random_tensor(DataType type, const Shape& shape, uint64_t seed);

/// Equal types and shapes, and equal integers. Floats may differ by `tolerance` times the largest finite magnitude in
/// `want`; NaNs and infinities must match.
testing::AssertionResult close_to(const Tensor& got, const Tensor& want, double tolerance = 1e-5);

/// Whether `work` throws an `Error` with that code and with `words` in its message.
testing::AssertionResult fails_with(Error::Code code, const std::string& words, const std::function<void()>& work);

}  // namespace ingot::test
