#pragma once

#include <gtest/gtest.h>
#include <ingot/tensor.h>

#include <functional>

#include "base/random_tensor.h"

namespace ingot::test {

using ingot::random_tensor;

/// Equal types and shapes, and equal integers. Floats may differ by `tolerance` times the largest finite magnitude in
/// `want`; NaNs and infinities must match.
testing::AssertionResult close_to(const Tensor& got, const Tensor& want, double tolerance = 1e-5);

/// Whether `work` throws an `Error` with that code and with `words` in its message.
testing::AssertionResult fails_with(Error::Code code, const std::string& words, const std::function<void()>& work);

}  // namespace ingot::test
