#include <algorithm>

#include "backends/cuda/tensor_core/attention.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

struct WgmmaAttentionShape {
  int warpgroups;
  int max_keys;  // In a tile.
  int rounds;
};

void add_wgmma_attention(const AttentionProblem& problem, const WgmmaAttentionShape& shape, const StepOptions& options,
                         const Target& target, KernelConfigs& configs) {
  const int64_t head_dim = round_up(problem.head_dim.offset(), 64);
  const int64_t v_head_dim = problem.v_head_dim.offset();
  const int64_t known_keys = problem.keys.constant().value_or(0);
  const int64_t keys = typical(problem.keys, options);
  const int64_t tiles = ceil_div(keys, shape.max_keys);
  const int64_t tile_keys = known_keys > 0 ? round_up(ceil_div(keys, tiles), 16) : shape.max_keys;
  const int64_t last_keys = known_keys > 0 && !problem.causal ? round_up((keys - 1) % tile_keys + 1, 16) : tile_keys;
  const int64_t stages = known_keys > 0 ? std::min<int64_t>(tiles, std::max<int64_t>(2, 256 / tile_keys)) : 2;
  const int64_t round_rows = shape.warpgroups * 64;
  const bool keys_stay = !problem.causal && problem.keys.range().max <= stages * tile_keys;
  if (shape.rounds > 1 && (!keys_stay || typical(problem.queries, options) <= (shape.rounds - 1) * round_rows)) return;

  const Expr used_stages = min(max(ceil_div(problem.keys, tile_keys), 1), stages);
  const Expr shared_bytes =
      std::min(shape.rounds, 2) * round_rows * problem.pitch() + used_stages * tile_keys * (head_dim + v_head_dim) * 2;
  const int64_t registers = head_dim / 4 + tile_keys * (problem.has_bias ? 4 : 3) / 6 +
                            (known_keys > 0 && tiles == 1 ? 0 : v_head_dim / 2 + 8) + 36;
  const int blocks_per_sm =
      std::min<int64_t>({512 / round_up(registers, 8) / shape.warpgroups,
                         (target.shared_bytes + 1024) / typical(shared_bytes + 1024, options), 4});
  const std::string name = fmt::format("ingot/wgmma_flash_{}x{}_rounds{}", round_rows, tile_keys, shape.rounds);
  const bool fits = registers <= 255 && blocks_per_sm > 0 && shared_bytes.range().max <= target.shared_bytes;
  if (!fits || std::ranges::count(configs, name, &KernelConfig::name) > 0) return;

  const Expr blocks = problem.batches * problem.heads * ceil_div(problem.queries, round_rows * shape.rounds);
  const double waves = ceil_div(typical(blocks, options), target.multiprocessors);
  const double warpgroup_cycles =
      shape.rounds * (((tiles - 1) * tile_keys + last_keys) * (head_dim + v_head_dim) / 32.0 + tiles * 60);
  const double load_cycles = (shape.rounds * round_rows + keys) * (head_dim + v_head_dim) / 32.0;
  const double cycles = (1000 + load_cycles + warpgroup_cycles) * std::max(1.0, waves / blocks_per_sm) +
                        waves * (shape.warpgroups * warpgroup_cycles + load_cycles);

  configs.push_back(
      {name, cycles, [=] {
         TemplateCall call = problem.call;
         call.number("row_blocks", 1).number("warpgroups", shape.warpgroups).number("rounds", shape.rounds);
         call.number("tile_keys", tile_keys).number("last_keys", last_keys).number("stages", stages);
         Recipe recipe;
         call.finish("wgmma_attention.cuh", {"wgmma_attention", {blocks, 1, 1}, shape.warpgroups * 128, shared_bytes},
                     recipe, blocks_per_sm);
         return recipe;
       }});
}

}  // namespace

KernelConfigs wgmma_flash_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target) {
  if (!problem.suits_tensor_cores || target.architecture != 90 ||
      (problem.v_head_dim != 64 && problem.v_head_dim != 128))
    return {};
  KernelConfigs configs;
  for (const int warpgroups : {1, 2}) {
    for (const int max_keys : {64, 128, 256}) {
      for (const int rounds : {1, 2, 4}) {
        add_wgmma_attention(problem, {warpgroups, max_keys, rounds}, options, target, configs);
      }
    }
  }
  return configs;
}

}  // namespace ingot::cuda
