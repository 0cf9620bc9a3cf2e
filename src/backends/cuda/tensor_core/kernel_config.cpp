#include "backends/cuda/tensor_core/kernel_config.h"

#include <algorithm>

#include "backends/cuda/tensor_core/tensor_core.h"
#include "base/error.h"
#include "base/text.h"

namespace ingot::cuda {

void choose_fastest(KernelConfigs configs, size_t count, KernelConfigs& chosen) {
  std::ranges::stable_sort(configs, {}, &KernelConfig::cycles);
  configs.resize(std::min(count, configs.size()));
  chosen.insert(chosen.end(), configs.begin(), configs.end());
}

std::vector<std::string> names_of(const KernelConfigs& configs) {
  std::vector<std::string> names;
  for (const KernelConfig& config : configs) names.push_back(config.name);
  return names;
}

Recipe recipe_named(const KernelConfigs& configs, const std::string& name) {
  const auto found = std::ranges::find(configs, name, &KernelConfig::name);
  if (found == configs.end()) fail(Code::internal, "the tactic {} does not suit this step", quote(name));
  return found->recipe();
}

int64_t typical(const Expr& e, const StepOptions& options) {
  constexpr int64_t guess = 128;  // For a size that depends on data.
  return std::max<int64_t>(1, is_known(e, options.typical_sizes) ? evaluate(e, options.typical_sizes) : guess);
}

bool is_for_hopper(const Tactic& tactic) {
  return tactic.name.starts_with("ingot/wgmma");
}

bool usually_wins(const Tactic& tactic) {
  constexpr std::string_view specialists[] = {"ingot/patch", "ingot/depthwise", "ingot/window", "ingot/split_keys"};
  return is_for_hopper(tactic) ||
         std::ranges::any_of(specialists, [&](std::string_view name) { return tactic.name.starts_with(name); });
}

}  // namespace ingot::cuda
