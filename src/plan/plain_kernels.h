#pragma once

#include "plan/plan.h"

// Kernels over the operands of a MatMul or Conv step, for back ends to fall back on.

namespace ingot {

/// The whole step, epilogue included, as a Fold over K.
kernel::Kernel contraction_kernel(const Step& step);

/// Applies `rest` to the step's result in place, where a library did only the first part of the epilogue.
/// It reads the result as one more input, after the step's own.
kernel::Kernel epilogue_kernel(const Step& step, const Epilogue& rest);

}  // namespace ingot
