#pragma once

#include "backends/cuda/generate/recipe.h"

namespace ingot::cuda {

/// Attention steps. The last tactic is plain, and takes any of them on any GPU.
extern const KernelFamily attention_kernels;

/// MatMul and Conv steps, as tiled products with their epilogues.
extern const KernelFamily gemm_kernels;

}  // namespace ingot::cuda
