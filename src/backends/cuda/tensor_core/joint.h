#pragma once

#include "backends/cuda/tensor_core/gemm_problem.h"

// The kernels for Joint steps.

namespace ingot::cuda {

/// Makes the address in an argument for `part` refer to the joint step's operands.
void relocate(Argument& argument, const Step& part, const Step& joint);
/// Adds the kernels of one part's recipe, under names that start with `prefix`. All parts share the workspace.
void append_part(Recipe of_part, const std::string& prefix, const Step& part, const Step& joint, Recipe& recipe);

/// GEMMs that feed each other; see kernels/hopper/wgmma_chain.cuh.
KernelConfigs wgmma_chain_configs(const Step& joint, const StepOptions& options, const Target& target);
/// A convolution that sums its results for the group or instance norm that follows.
KernelConfigs wgmma_statistics_configs(const Step& joint, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
