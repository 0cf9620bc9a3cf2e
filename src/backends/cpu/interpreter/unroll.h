#pragma once

#include "kernel/kernel.h"

namespace ingot::cpu {

/// Writes out each column of a kernel with constant extents, if it has as few as a pool's window. Each then keeps only
/// the guards that it needs, and the rest of their indices is computed once.
kernel::Kernel unroll_few_columns(const kernel::Kernel& kernel);

}  // namespace ingot::cpu
