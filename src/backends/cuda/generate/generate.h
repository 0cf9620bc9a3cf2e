#pragma once

#include "backends/cuda/generate/recipe.h"

namespace ingot::cuda {

/// Kernel steps, printed from the kernel IR; and any MatMul or Conv, as "ingot/plain".
extern const KernelFamily generated_kernels;

/// Scatter, Scan, TopK and Suppress.
extern const KernelFamily handwritten_kernels;

/// Applies `rest` in place to the result of a MatMul or Conv step; see `epilogue_kernel`.
Recipe epilogue_recipe(const Step& step, const Epilogue& rest, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
