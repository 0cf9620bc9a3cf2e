#pragma once

#include "expr/sizes.h"
#include "kernel/kernel.h"

namespace ingot::cpu {

/// Kernels at fixed sizes that together do `kernel`'s work. None has an empty axis.
///
/// A Concat is cut at its seams, so that no arm is computed where it is not wanted, and axes are split where that
/// turns divisions into strides.
std::vector<kernel::Kernel> specialize(const kernel::Kernel& kernel, const Sizes& sizes);

/// A rough count of the cycles that one thread takes for a specialised kernel.
double estimate_cycles(const kernel::Kernel& kernel);

}  // namespace ingot::cpu
