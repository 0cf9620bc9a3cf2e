#pragma once

#include "backends/cuda/generate/recipe.h"

namespace ingot::cuda {

/// Kernel steps, printed from the kernel IR; and any MatMul or Conv, as "ingot/plain".
extern const KernelFamily generated_kernels;

/// Scatter, Scan, TopK and NonMaxSuppression.
extern const KernelFamily handwritten_kernels;

/// Applies `rest` in place to the result of a MatMul or Conv step; see `epilogue_kernel`.
Recipe epilogue_recipe(const Step& step, const Epilogue& rest, const StepOptions& options, const Target& target);

/// The best guess for any kernel over the operands of `step`.
Recipe kernel_recipe(const kernel::Kernel& kernel, const Step& step, const StepOptions& options, const Target& target);

/// Passes `instead` wherever the recipe's calls have that operand.
void redirect(Recipe& recipe, Address::Of of, int operand, const Address& instead);

/// Adds the kernels of `part`, under names that start with `prefix`.
void append_renamed(Recipe part, const std::string& prefix, Recipe& recipe);

/// Adds a kernel for the step's tail, if it has one that the recipe does not run.
void append_tail(const Step& step, const StepOptions& options, const Target& target, Recipe& recipe);

}  // namespace ingot::cuda
