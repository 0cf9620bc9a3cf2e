#include <algorithm>

#include "backends/cuda/tensor_core/attention.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

struct WgmmaAttentionShape {
  int warpgroups;
  int max_keys;  // In a tile.
  int rounds;
  bool skips_tiles;
};

void add_wgmma_attention(const AttentionProblem& problem, const WgmmaAttentionShape& shape, const StepOptions& options,
                         const Target& target, KernelConfigs& configs) {
  const int64_t head_dim = round_up(problem.head_dim.offset(), 64);
  const int64_t v_head_dim = round_up(problem.v_head_dim.offset(), 16);
  const int64_t known_keys = problem.keys.constant().value_or(0);
  const int64_t keys = typical(problem.keys, options);
  const int64_t tiles = ceil_div(keys, shape.max_keys);
  const int64_t tile_keys = known_keys > 0 ? round_up(ceil_div(keys, tiles), 16) : shape.max_keys;
  const bool trims = known_keys > 0 && problem.has_fixed_last_tile(shape.skips_tiles);
  const int64_t last_keys = trims ? round_up((keys - 1) % tile_keys + 1, 16) : tile_keys;
  const int64_t stages =
      known_keys > 0 ? std::min<int64_t>(tiles, std::max<int64_t>(2, (head_dim > 128 ? 0 : 256) / tile_keys)) : 2;
  const int64_t round_rows = shape.warpgroups * 64;
  const bool keys_stay = !problem.causal && !shape.skips_tiles && problem.keys.range().max <= stages * tile_keys;
  if (shape.rounds > 1 && (!keys_stay || typical(problem.queries, options) <= (shape.rounds - 1) * round_rows)) return;

  const Expr used_stages = min(max(ceil_div(problem.keys, tile_keys), 1), stages);
  const Expr shared_bytes = std::min(shape.rounds, 2) * round_rows * problem.pitch() +
                            used_stages * tile_keys * (head_dim + round_up(v_head_dim, 64)) * 2;
  const bool holds_bias = problem.holds_bias(shape.skips_tiles);
  const int64_t registers = round_up(problem.head_dim.offset(), 16) / 4 + tile_keys * (holds_bias ? 4 : 3) / 6 +
                            (known_keys > 0 && tiles == 1 ? 0 : v_head_dim / 2 + 8) + 36;
  const int blocks_per_sm =
      std::min<int64_t>({512 / round_up(registers, 8) / shape.warpgroups,
                         (target.shared_bytes + 1024) / typical(shared_bytes + 1024, options), 4});
  const ScoreTiling tiling = {round_rows * shape.rounds, tile_keys, shape.skips_tiles};
  const std::string name =
      fmt::format("ingot/wgmma_flash_{}x{}_rounds{}{}", round_rows, tile_keys, shape.rounds, tiling.suffix());
  const bool fits = registers <= 255 && blocks_per_sm > 0 && shared_bytes.range().max <= target.shared_bytes;
  if (!fits || std::ranges::count(configs, name, &KernelConfig::name) > 0) return;

  const Expr blocks = problem.batches * problem.heads * problem.v_slices * ceil_div(problem.queries, tiling.queries);
  const double waves = ceil_div(typical(blocks, options), target.multiprocessors);
  const double warpgroup_cycles =
      shape.rounds * (((tiles - 1) * tile_keys + last_keys) * (head_dim + v_head_dim) / 32.0 + tiles * 60);
  const double load_cycles = (shape.rounds * round_rows + keys) * (head_dim + v_head_dim) / 32.0;
  const double cycles = (1000 + load_cycles + warpgroup_cycles) * std::max(1.0, waves / blocks_per_sm) +
                        waves * (shape.warpgroups * warpgroup_cycles + load_cycles);

  configs.push_back(
      {name, tiling.cycles(problem, cycles), [=] {
         TemplateCall call = problem.call;
         call.number("row_blocks", 1).number("warpgroups", shape.warpgroups).number("rounds", shape.rounds);
         call.number("last_keys", last_keys).number("stages", stages);
         return tiling.recipe(problem, call, "wgmma_attention.cuh",
                              {.entry = "wgmma_attention",
                               .grid = {floor_div(blocks, problem.v_slices), problem.v_slices, 1},
                               .threads = shape.warpgroups * 128,
                               .shared_bytes = shared_bytes},
                              blocks_per_sm);
       }});
}

}  // namespace

KernelConfigs wgmma_flash_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target) {
  if (!problem.suits_tensor_cores || problem.element_bytes != 2 || target.architecture != 90) return {};
  const bool is_wide = problem.head_dim.offset() > 128;
  KernelConfigs configs;
  for (const bool skips_tiles : ScoreTiling::skipping_choices(problem, options)) {
    for (const int warpgroups : {1, 2}) {
      for (const int max_keys : {64, 128, is_wide ? 32 : 256}) {
        for (const int rounds : {1, 2, 4}) {
          add_wgmma_attention(problem, {warpgroups, max_keys, rounds, skips_tiles}, options, target, configs);
        }
      }
    }
  }
  return configs;
}

}  // namespace ingot::cuda
