#pragma once

#include <span>

#include "expr/sizes.h"
#include "kernel/kernel.h"

namespace ingot::kernel {

/// What a kernel means: slow and obvious, with folds in double. Each tensor holds the elements from the start of an
/// operand's view, in any shape. Returns false if a subscript raised the fault.
///
/// Throws `internal` for a kernel that breaks the rules: an access out of bounds, a wrong type, a repeated store.
bool evaluate(const Kernel& kernel, const Sizes& sizes, std::span<const Tensor> inputs, std::span<Tensor> outputs);

}  // namespace ingot::kernel
