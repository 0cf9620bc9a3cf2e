#pragma once

#include "backends/cuda/libraries/library.h"

// Where a step's tactics come from, and how each is compiled and loaded.

namespace ingot::cuda {

/// cuBLASLt and cuDNN.
std::span<const Library* const> optional_libraries();

std::vector<Tactic> default_tactics(const Step& step, const StepOptions& options, const Target& target);
std::vector<Tactic> candidate_tactics(StreamQueue& queue, const Step& step, const StepOptions& options,
                                      const Target& target);
std::string source_of_tactic(const Step& step, const StepOptions& options, const Target& target);
Bytes compile_tactic(const Step& step, const StepOptions& options, const Target& target);
std::unique_ptr<Routine> load_tactic(Gpu& gpu, const Step& step, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
