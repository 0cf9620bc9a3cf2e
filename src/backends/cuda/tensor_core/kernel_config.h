#pragma once

#include <functional>

#include "backends/cuda/generate/recipe.h"

namespace ingot::cuda {

/// One kernel, with one choice of its tile sizes, that can run a step.
struct KernelConfig {
  std::string name;
  double cycles = 0;  ///< A rough estimate at the typical sizes, used only to pick what to time.
  std::function<Recipe()> recipe;
};

using KernelConfigs = std::vector<KernelConfig>;

/// Appends the `count` fastest of `configs` to `chosen`, fastest first.
void choose_fastest(KernelConfigs configs, size_t count, KernelConfigs& chosen);
std::vector<std::string> names_of(const KernelConfigs& configs);
Recipe recipe_named(const KernelConfigs& configs, const std::string& name);

/// The value of `e` to plan for, which is at least 1.
int64_t typical(const Expr& e, const StepOptions& options);

/// Every configuration that can run a step. The families in tensor_core.h offer only the best few.
KernelConfigs attention_configs(const Step& step, const StepOptions& options, const Target& target);
KernelConfigs recurrent_configs(const Step& step, const StepOptions& options, const Target& target);
/// These refer to `step`.
KernelConfigs joint_configs(const Step& step, const StepOptions& options, const Target& target);
KernelConfigs gemm_configs(const Step& step, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
