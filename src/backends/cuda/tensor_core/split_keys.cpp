#include "backends/cuda/tensor_core/split_keys.h"

#include "backends/cuda/tensor_core/attention.h"
#include "base/data_type.h"

namespace ingot::cuda {
namespace {

int key_stages(int64_t size, bool decodes, const Target& target) {
  return decodes && size <= 128 && target.shared_bytes >= 160 << 10 ? 3 : 2;
}

int key_warps(int64_t size, bool decodes) {
  return decodes && size <= 64 ? 8 : 4;
}

/// The stages, the queries, and a new key and value.
int64_t key_stages_bytes(int64_t size, bool decodes, const Target& target) {
  const int64_t warps = key_warps(size, decodes);
  return 16 * (2 * key_stages(size, decodes, target) * warps + (decodes ? 1 : warps)) * (2 * size + 16) + 4 * size;
}

}  // namespace

bool suits_key_stages(DataType type, int64_t size, const Target& target) {
  return target.architecture >= 80 && is_half(type) && size % 16 == 0 && size <= 256 &&
         std::max(key_stages_bytes(size, false, target), key_stages_bytes(size, true, target)) <= target.shared_bytes;
}

void add_with_key_stages(TemplateCall call, const std::string& entry, const std::string& header, const Expr& blocks,
                         int64_t size, bool decodes, const Target& target, Recipe& recipe) {
  const int warps = key_warps(size, decodes);
  call.flag("decodes", decodes).number("warps", warps).number("stages", key_stages(size, decodes, target));
  call.finish(header, {entry, {blocks, 1, 1}, 32 * warps, key_stages_bytes(size, decodes, target)}, recipe, 1,
              decodes ? "_few" : "");
}

Expr key_splits(int64_t wanted, const Expr& tasks, const Expr& keys) {
  constexpr int64_t most_splits = 32;  // One for each lane of `merge_splits`.
  return max(min(min(floor_div(wanted, max(tasks, 1)), most_splits), ceil_div(keys, 128)), 1);
}

Expr staged_key_splits(const Expr& tasks, const Expr& keys, const Target& target) {
  // Half of the multiprocessors can keep memory busy, and leave more room for the next kernel's weights.
  return max(key_splits(target.multiprocessors / 2, tasks, keys),
             min(key_splits(target.multiprocessors, tasks, keys), 8));
}

void add_merge(const TemplateCall& call, const Expr& queries, const Expr& splits, int64_t size, Recipe& recipe) {
  const Expr blocks = is_less(1, splits) * queries;
  if (blocks == 0) return;
  // A little shared memory gives it the carveout of its neighbours, without which they could not overlap.
  call.finish("split_keys.cuh", {"merge_splits", {blocks, 1, 1}, static_cast<int>(round_up(size, 32)), 16}, recipe);
  recipe.workspace_bytes = max(recipe.workspace_bytes, blocks * splits * (size + 2) * sizeof(float));
}

KernelConfigs split_key_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target) {
  constexpr int64_t most_queries = 16;
  if (!problem.suits_tensor_cores || problem.causal || problem.v_head_dim != problem.head_dim) return {};
  const int64_t size = problem.head_dim.offset();
  if (!suits_key_stages(problem.operands[0].element, size, target) || problem.queries.range().min > most_queries) {
    return {};
  }
  const Expr groups = problem.operands[1].shape[1];
  const Expr tasks =
      problem.batches * groups * ceil_div(floor_div(problem.heads, max(groups, 1)) * problem.queries, 16);
  const Expr splits = staged_key_splits(tasks, problem.keys, target);

  // More queries take the likeliest flash kernel, so that an engine tuned for one token still reads a prompt fast.
  KernelConfigs others;
  choose_fastest(flash_configs(problem, {}, target), 1, others);
  const Expr is_few = others.empty() ? 1 : is_less(problem.queries, most_queries + 1);
  if (typical(is_few + 1, options) != 2) return {};
  const double tiles = ceil_div(typical(problem.keys, options), 128 * typical(splits, options));
  const double waves = ceil_div(typical(tasks * splits, options), target.multiprocessors);
  const double cycles = 1000 + waves * tiles * 10 * size + (typical(splits, options) > 1 ? 2000 : 0);
  return {{"ingot/split_keys", cycles, [=] {
             Recipe recipe = is_few == 1 ? Recipe() : others[0].recipe();
             for (KernelCall& other : recipe.calls) other.grid[0] = other.grid[0] * (1 - is_few);
             TemplateCall call = problem.call;
             call.number("size", size).size("tokens", problem.queries).size("splits", splits);
             call.pointer("partials", DataType::float32, {Address::Of::workspace});
             add_with_key_stages(call, "split_attention", "split_attention.cuh", is_few * tasks * splits, size, true,
                                 target, recipe);
             add_merge(call, is_few * problem.batches * problem.heads * problem.queries, splits, size, recipe);
             return recipe;
           }}};
}

}  // namespace ingot::cuda
