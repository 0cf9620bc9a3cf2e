#pragma once

#include <span>

#include "kernel/kernel.h"

namespace ingot::cpu {

/// A transposed copy of one of a kernel's inputs.
struct Repacking {
  int input = 0;
  size_t bytes = 0;
  kernel::Kernel copy;    ///< From that input to its output 0.
  kernel::Kernel reader;  ///< The original kernel, which now reads the copy.
};

/// Sampling or pooling the planes of an image takes a load for each element. With the channels last, each
/// place is a run of memory. This finds such a copy for a specialised kernel, if it pays.
/// `counts` has the number of elements in each input.
std::optional<Repacking> find_repacking(const kernel::Kernel& kernel, std::span<const int64_t> counts);

}  // namespace ingot::cpu
