#include "backends/cuda/generate/fragment.h"
#include "backends/cuda/tensor_core/gemm_problem.h"
#include "backends/cuda/tensor_core/tensor_core.h"
#include "plan/fragments.h"

namespace ingot::cuda {
namespace {

std::optional<GemmProblem> problem_of(const Step& step, const StepOptions& options, const Target& target) {
  std::optional<GemmProblem> gemm = as_gemm(step);
  if (gemm) gemm->may_round = allows_tf32(step, options);
  if (gemm && has_tail(step)) gemm->tail = tail_function(step, options, target);
  return gemm;
}

std::vector<std::string> gemm_tactics(const Step& step, const StepOptions& options, const Target& target) {
  const std::optional<GemmProblem> gemm = problem_of(step, options, target);
  if (!gemm) return {};

  // Estimates are most reliable within one kernel, so each kernel gets a quota of candidates.
  KernelConfigs fastest;
  choose_fastest(wgmma_pingpong_configs(*gemm, options, target), 5, fastest);
  choose_fastest(wgmma_persistent_configs(*gemm, options, target), 4, fastest);
  choose_fastest(wgmma_split_configs(*gemm, options, target), 7, fastest);
  choose_fastest(wgmma_halo_configs(*gemm, options, target), 4, fastest);
  KernelConfigs chosen;
  // TMA is slow on short rows, so the patch kernel comes first where there are very few channels.
  const KernelConfigs patches = patch_configs(*gemm, options, target);
  const bool patches_lead = gemm->channels().range().max <= 32 / std::min(gemm->element_bytes(), 2);
  if (patches_lead) choose_fastest(patches, 4, chosen);
  choose_fastest(fastest, chosen.empty() ? 9 : 4, chosen);
  if (!patches_lead) choose_fastest(patches, 2, chosen);
  choose_fastest(depthwise_configs(*gemm, options, target), 6, chosen);
  // Tiles would be nearly empty on a convolution's thinnest groups.
  if (gemm->is_convolution && gemm->batches != 1 && gemm->n.range().max < 4) return names_of(chosen);
  const auto multistage_configs = gemm->suits_tensor_cores(target) ? mma_configs : simt_configs;
  choose_fastest(multistage_configs(*gemm, options, target),
                 chosen.size() <= 2  ? 8 - chosen.size()
                 : chosen.size() < 9 ? 2
                                     : 1,
                 chosen);
  return names_of(chosen);
}

Recipe gemm_recipe(const Step& step, const StepOptions& options, const Target& target) {
  return recipe_named(gemm_configs(step, options, target), step.tactic.name);
}

}  // namespace

KernelConfigs gemm_configs(const Step& step, const StepOptions& options, const Target& target) {
  const std::optional<GemmProblem> gemm = problem_of(step, options, target);
  if (!gemm) return {};
  KernelConfigs all;
  for (const auto configs_of : {wgmma_pingpong_configs, wgmma_persistent_configs, wgmma_split_configs,
                                wgmma_halo_configs, patch_configs, depthwise_configs, mma_configs, simt_configs}) {
    for (KernelConfig& config : configs_of(*gemm, options, target)) all.push_back(std::move(config));
  }
  return all;
}

const KernelFamily gemm_kernels = {gemm_tactics, gemm_recipe};

}  // namespace ingot::cuda
