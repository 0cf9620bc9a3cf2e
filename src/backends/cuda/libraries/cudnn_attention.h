#pragma once

#include "backends/cuda/device/stream_queue.h"

namespace ingot::cuda {

/// cuDNN's fused attention, where the step suits it and Ingot has no kernel for the GPU's newest instructions.
std::vector<Tactic> cudnn_attention_candidates(StreamQueue& queue, const Step& step, const StepOptions& options);
/// Its kernels are compiled for each shape, so the routine refuses all sizes but the typical ones.
std::unique_ptr<Routine> load_cudnn_attention(const Step& step, const StepOptions& options);

}  // namespace ingot::cuda
