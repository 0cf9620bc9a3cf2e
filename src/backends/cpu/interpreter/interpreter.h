#pragma once

#include "backends/cpu/queue.h"

namespace ingot::cpu {

/// Makes `kernel` ready to run on those inputs. It may have no rows.
std::unique_ptr<Launch> prepare_kernel(const kernel::Kernel& kernel, std::span<const View> inputs, CpuQueue& queue,
                                       const Sizes& sizes);

std::unique_ptr<Routine> load_kernel(kernel::Kernel kernel, std::vector<View> inputs);

}  // namespace ingot::cpu
