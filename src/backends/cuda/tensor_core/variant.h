#pragma once

#include <functional>

#include "backends/cuda/generate/recipe.h"

namespace ingot::cuda {

/// One kernel, with one choice of its tile sizes, that can run a step.
struct Variant {
  std::string name;
  double cycles = 0;  ///< A rough estimate at the typical sizes. It only picks the variants that are worth timing.
  std::function<Recipe()> recipe;
};

using Variants = std::vector<Variant>;

/// Adds the `count` fastest of `variants` to `chosen`, in order.
void choose_fastest(Variants variants, size_t count, Variants& chosen);
std::vector<std::string> names_of(const Variants& variants);
Recipe recipe_named(const Variants& variants, const std::string& name);

/// The value of `e` to plan for, which is at least 1.
int64_t typical(const Expr& e, const StepOptions& options);

/// Everything that can run a step, of which the families in tensor_core.h offer the best.
Variants attention_variants(const Step& step, const StepOptions& options, const Target& target);
Variants gemm_variants(const Step& step, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
