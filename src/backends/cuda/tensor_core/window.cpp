#include <algorithm>

#include "backends/cuda/tensor_core/attention.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

void add_window(const AttentionProblem& problem, int repeats, const StepOptions& options, const Target& target,
                KernelConfigs& configs) {
  const int64_t queries = problem.queries.constant().value_or(0);
  const int64_t keys = problem.keys.constant().value_or(0);
  if (queries == 0 || keys == 0 || queries > 128 || keys > 128 || problem.causal || problem.pitch() > 144) return;
  const int64_t shared_bytes =
      std::min(repeats, 2) * (round_up(queries, 16) + 2 * round_up(keys, 16)) * problem.pitch();
  const Expr batches_per_bias = floor_div(problem.batches, max(problem.bias_period, 1));
  if (shared_bytes > target.shared_bytes || (repeats > 1 && typical(batches_per_bias, options) <= repeats / 2)) return;

  const Expr batch_groups = ceil_div(batches_per_bias, repeats);
  const Expr blocks = batch_groups * problem.bias_period * problem.heads;
  const int threads = round_up(queries, 16) * 2;
  const double waves = ceil_div(typical(blocks, options), target.multiprocessors);
  const double sequence_cycles = queries * keys * problem.pitch() / 400.0;
  const double cycles = repeats * 400 + waves * (repeats + (problem.has_bias ? 1.5 : 0.5)) * sequence_cycles;

  configs.push_back({fmt::format("ingot/window_repeat{}", repeats), cycles, [=] {
                       TemplateCall call = problem.call;
                       call.number("row_blocks", 1).number("repeats", repeats).size("batch_groups", batch_groups);
                       Recipe recipe;
                       call.finish("window_attention.cuh", {"window_attention", {blocks, 1, 1}, threads, shared_bytes},
                                   recipe, keys <= 64 ? 4 * 128 / std::max(threads, 128) : 1);
                       return recipe;
                     }});
}

}  // namespace

KernelConfigs window_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target) {
  if (!problem.suits_tensor_cores || problem.v_slices > 1) return {};
  KernelConfigs configs;
  for (const int repeats : {1, 2, 3, 4, 8, 16}) add_window(problem, repeats, options, target, configs);
  return configs;
}

}  // namespace ingot::cuda
