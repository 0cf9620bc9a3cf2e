#include <algorithm>

#include "backends/cuda/tensor_core/attention.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

void add_window(const AttentionProblem& problem, int repeats, const StepOptions& options, const Target& target,
                Variants& variants) {
  const int64_t queries = problem.queries.constant().value_or(0);
  const int64_t keys = problem.keys.constant().value_or(0);
  if (queries == 0 || keys == 0 || queries > 128 || keys > 128 || problem.causal || problem.pitch() > 144) return;
  const int64_t shared_bytes =
      std::min(repeats, 2) * (round_up(queries, 16) + 2 * round_up(keys, 16)) * problem.pitch();
  const Expr sharing = floor_div(problem.batches, max(problem.period, 1));
  if (shared_bytes > target.shared_bytes || (repeats > 1 && typical(sharing, options) <= repeats / 2)) return;

  const Expr groups = ceil_div(sharing, repeats);
  const Expr blocks = groups * problem.period * problem.heads;
  const int threads = round_up(queries, 16) * 2;
  const double rounds = ceil_div(typical(blocks, options), target.multiprocessors);
  const double sequence_cycles = queries * keys * problem.pitch() / 400.0;
  const double cycles = repeats * 400 + rounds * (repeats + (problem.has_bias ? 1.5 : 0.5)) * sequence_cycles;

  variants.push_back({fmt::format("ingot/window_repeat{}", repeats), cycles, [=] {
                        TemplateCall call = problem.call;
                        call.number("row_blocks", 1).number("repeats", repeats).size("groups", groups);
                        Recipe recipe;
                        call.finish("window_attention.cuh", {"window_attention", {blocks, 1, 1}, threads, shared_bytes},
                                    recipe, keys <= 64 ? 4 * 128 / std::max(threads, 128) : 1);
                        return recipe;
                      }});
}

}  // namespace

Variants window_variants(const AttentionProblem& problem, const StepOptions& options, const Target& target) {
  if (!problem.suits_tensor_cores) return {};
  Variants variants;
  for (const int repeats : {1, 2, 3, 4, 8, 16}) add_window(problem, repeats, options, target, variants);
  return variants;
}

}  // namespace ingot::cuda
