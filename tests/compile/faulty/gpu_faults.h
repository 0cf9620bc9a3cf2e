#pragma once

#include "plan/backend.h"

namespace ingot::test {

/// A kernel that spins for 9 s and then ends itself, or one that writes to an illegal address.
enum class GpuFault { hang, poison };

/// `queue` is a GPU's, and has been entered. The kernel must be kept until it has run.
[[nodiscard]] std::shared_ptr<void> launch_on_gpu(GpuFault fault, Queue& queue);

}  // namespace ingot::test
