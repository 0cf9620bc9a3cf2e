#pragma once

#include "backends/cuda/libraries/cudnn_api.h"

namespace ingot::cuda {

/// Whether the plan's engine stores a result of minus infinity as such. Some store 0, which would hide an overflow, and
/// no numerical note tells them apart. So each engine is run once in a process, on the first step that wants it.
bool keeps_minus_infinity(Gpu& gpu, const CudnnDescriptor& plan, int64_t engine, bool fused, const Step& step,
                          const Sizes& sizes);

}  // namespace ingot::cuda
