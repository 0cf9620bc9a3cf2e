#pragma once

#include "plan/plan.h"

// Ranges for profilers, by NVIDIA's tools extension. A profiler names its library in NVTX_INJECTION64_PATH; without
// one, nothing is loaded and nothing is called.

namespace ingot::nvtx {

/// Whether a profiler is attached, and INGOT_NVTX=launches asks that no run be replayed from a CUDA graph.
bool wants_launches();

/// Brackets the launch of a step, and bears the names of its ONNX nodes.
class StepRange {
 public:
  StepRange(const Step& step, int number, const StepOptions& options, const Sizes& sizes);
  StepRange(const StepRange&) = delete;
  StepRange& operator=(const StepRange&) = delete;
  ~StepRange();
};

}  // namespace ingot::nvtx
