#include <algorithm>

#include "backends/cuda/tensor_core/attention.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

struct FlashShape {
  int row_blocks;  // Of 16 queries, in a warp.
  int row_warps;
  int key_warps;
  int max_keys;  // That a warp takes at once.
};

constexpr FlashShape flash_shapes[] = {
    {1, 1, 8, 32}, {1, 1, 4, 64}, {1, 2, 4, 64}, {1, 2, 2, 64}, {1, 4, 2, 64},  {1, 2, 1, 64},
    {1, 4, 1, 32}, {1, 4, 1, 64}, {1, 7, 1, 64}, {1, 8, 1, 64}, {1, 8, 1, 128}, {1, 7, 1, 128},
    {2, 2, 1, 64}, {2, 4, 1, 32}, {2, 4, 1, 64}, {2, 7, 1, 64}, {1, 2, 1, 16},
};

void add_flash(const AttentionProblem& problem, const FlashShape& shape, bool skips_tiles, const StepOptions& options,
               const Target& target, KernelConfigs& configs) {
  const int64_t head_dim = round_up(problem.head_dim.offset(), 16);
  const int64_t v_head_dim = problem.v_head_dim.offset();
  const int64_t block_rows = shape.row_blocks * shape.row_warps * 16;
  const int warps = shape.row_warps * shape.key_warps;

  // A static number of keys is divided evenly among the tiles, and the last tile skips its empty blocks.
  const int64_t known_keys = problem.keys.constant().value_or(0);
  const int64_t keys = typical(problem.keys, options);
  const int64_t tiles = ceil_div(keys, shape.max_keys * shape.key_warps);
  const int64_t warp_keys = known_keys > 0 ? round_up(ceil_div(keys, tiles * shape.key_warps), 16) : shape.max_keys;
  const int64_t tile_keys = warp_keys * shape.key_warps;
  const bool trims = known_keys > 0 && shape.key_warps == 1 && problem.has_fixed_last_tile(skips_tiles);
  const int64_t last_keys = trims ? (keys - 1) % tile_keys + 1 : warp_keys;

  const int64_t stage_bytes = 2 * tile_keys * problem.pitch();
  // Without `cp.async` a second stage hides nothing, and only other blocks can.
  const int64_t stages = target.architecture < 80 ? 1 : known_keys > 0 && tiles * stage_bytes <= 80 << 10 ? tiles : 2;
  const int64_t merge_bytes = shape.key_warps > 1 ? shape.key_warps * block_rows * (v_head_dim + 8) * 4 : 0;
  const int64_t shared_bytes = std::max(block_rows * problem.pitch() + stages * stage_bytes, merge_bytes);
  const int64_t registers =
      shape.row_blocks * (head_dim * problem.element_bytes / 8 + v_head_dim / 2 + warp_keys / 2) + 40;
  const int64_t warps_per_scheduler = 512 / round_up(registers, 8);
  if (shared_bytes > target.shared_bytes || registers > 255 || warps > 4 * warps_per_scheduler) return;
  const int blocks_per_sm = std::clamp<int64_t>(
      std::min(4 * warps_per_scheduler / warps, (target.shared_bytes + 1024) / (shared_bytes + 1024)), 1, 4);

  const ScoreTiling tiling = {block_rows, tile_keys, skips_tiles};
  const std::string name = fmt::format("ingot/flash_{}x{}_warps{}x{}{}", block_rows, tile_keys, shape.row_warps,
                                       shape.key_warps, tiling.suffix());
  if (std::ranges::count(configs, name, &KernelConfig::name) > 0) return;

  const Expr blocks = problem.batches * problem.heads * problem.v_slices * ceil_div(problem.queries, block_rows);
  const double waves = ceil_div(typical(blocks, options), target.multiprocessors);
  const double mma_count =
      ((tiles - 1) * warp_keys + last_keys) * (head_dim + v_head_dim) * problem.element_bytes / 256.0;
  const double warp_cycles = mma_count * (4 + 6 * shape.row_blocks) + tiles * 150;
  const double load_cycles = (block_rows + keys) * (head_dim + v_head_dim) / 24.0;
  const double latency = 1000 + load_cycles + warp_cycles + (shape.key_warps - 1) * 250;
  const double cycles =
      latency * std::max(1.0, waves / blocks_per_sm) + waves * (warps * warp_cycles / 4 + load_cycles);

  configs.push_back({name, tiling.cycles(problem, cycles), [=] {
                       TemplateCall call = problem.call;
                       call.number("row_blocks", shape.row_blocks).number("row_warps", shape.row_warps);
                       call.number("key_warps", shape.key_warps).number("warp_keys", warp_keys);
                       call.number("last_blocks", ceil_div(last_keys, 8)).number("stages", stages);
                       return tiling.recipe(problem, call, "flash_attention.cuh",
                                            {.entry = "flash_attention",
                                             .grid = {floor_div(blocks, problem.v_slices), problem.v_slices, 1},
                                             .threads = warps * 32,
                                             .shared_bytes = shared_bytes},
                                            blocks_per_sm);
                     }});
}

}  // namespace

KernelConfigs flash_configs(const AttentionProblem& problem, const StepOptions& options, const Target& target) {
  if (!problem.suits_tensor_cores) return {};
  KernelConfigs configs;
  for (const bool skips_tiles : ScoreTiling::skipping_choices(problem, options)) {
    for (const FlashShape& shape : flash_shapes) add_flash(problem, shape, skips_tiles, options, target, configs);
  }
  return configs;
}

}  // namespace ingot::cuda
