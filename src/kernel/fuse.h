#pragma once

#include "kernel/kernel.h"
#include "kernel/layouts.h"

// Fusion decides which of the generated values reach memory, and writes the kernels that put them there.

namespace ingot::kernel {

/// A Concat of more parts than this takes several kernels.
constexpr int max_concat_parts = 8;

/// Orders steps: each is later than all that it depends on.
using Time = int64_t;

/// When a node that is not generated runs. There is room between two nodes for kernels that depend on each other.
inline Time time_of(const Node& node) {
  return Time{node.id} << 10;
}

struct FusedKernel {
  Kernel kernel;
  Values inputs;  ///< The values whose buffers it accesses. Its offsets count from their starts.
  Values outputs;
  Time time = 0;
  Origin origin;
};

/// A value that something other than a kernel reads from memory.
struct Need {
  Value value;
  Time time = 0;
};

/// The kernels that meet the needs, in no special order. The graph has no composite node. A part of a Concat that the
/// layouts put in its place is not copied. No kernel is earlier than a node that defined a size before its results.
std::vector<FusedKernel> fuse(const Graph& graph, const Layouts& layouts, const std::vector<Need>& needs);

/// A kernel that copies a value from its location into dense memory. It has no outputs listed.
FusedKernel copy_kernel(Value value, const Layouts& layouts);

}  // namespace ingot::kernel
