#include <algorithm>

#include "backends/cuda/tensor_core/attention.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

struct WgmmaAttentionShape {
  int groups;
  int most_keys;  // In a tile.
  int rounds;
};

void add_wgmma_attention(const AttentionProblem& problem, const WgmmaAttentionShape& shape, const StepOptions& options,
                         const Target& target, Variants& variants) {
  const int64_t depth = round_up(problem.depth.offset(), 64);
  const int64_t width = problem.width.offset();
  const int64_t known_keys = problem.keys.constant().value_or(0);
  const int64_t keys = typical(problem.keys, options);
  const int64_t tiles = ceil_div(keys, shape.most_keys);
  const int64_t tile_keys = known_keys > 0 ? round_up(ceil_div(keys, tiles), 16) : shape.most_keys;
  const int64_t last_keys = known_keys > 0 && !problem.causal ? round_up((keys - 1) % tile_keys + 1, 16) : tile_keys;
  const int64_t stages = known_keys > 0 ? std::min<int64_t>(tiles, std::max<int64_t>(2, 256 / tile_keys)) : 2;
  const int64_t round_rows = shape.groups * 64;
  const bool keys_stay = !problem.causal && problem.keys.range().max <= stages * tile_keys;
  if (shape.rounds > 1 && (!keys_stay || typical(problem.queries, options) <= (shape.rounds - 1) * round_rows)) return;

  const Expr used_stages = min(max(ceil_div(problem.keys, tile_keys), 1), stages);
  const Expr shared_bytes =
      std::min(shape.rounds, 2) * round_rows * problem.pitch() + used_stages * tile_keys * (depth + width) * 2;
  const int64_t registers =
      depth / 4 + tile_keys * (problem.has_bias ? 4 : 3) / 6 + (known_keys > 0 && tiles == 1 ? 0 : width / 2 + 8) + 36;
  const int resident = std::min<int64_t>({512 / round_up(registers, 8) / shape.groups,
                                          (target.shared_bytes + 1024) / typical(shared_bytes + 1024, options), 4});
  const std::string name = fmt::format("ingot/wgmma_flash_{}x{}_rounds{}", round_rows, tile_keys, shape.rounds);
  const bool fits = registers <= 255 && resident > 0 && shared_bytes.range().max <= target.shared_bytes;
  if (!fits || std::ranges::count(variants, name, &Variant::name) > 0) return;

  const Expr blocks = problem.batches * problem.heads * ceil_div(problem.queries, round_rows * shape.rounds);
  const double waves = ceil_div(typical(blocks, options), target.multiprocessors);
  const double group_cycles =
      shape.rounds * (((tiles - 1) * tile_keys + last_keys) * (depth + width) / 32.0 + tiles * 60);
  const double load_cycles = (shape.rounds * round_rows + keys) * (depth + width) / 32.0;
  const double cycles = (1000 + load_cycles + group_cycles) * std::max(1.0, waves / resident) +
                        waves * (shape.groups * group_cycles + load_cycles);

  variants.push_back({name, cycles, [=] {
                        TemplateCall call = problem.call;
                        call.number("row_blocks", 1).number("groups", shape.groups).number("rounds", shape.rounds);
                        call.number("tile_keys", tile_keys).number("last_keys", last_keys).number("stages", stages);
                        Recipe recipe;
                        call.finish("wgmma_attention.cuh",
                                    {"wgmma_attention", {blocks, 1, 1}, shape.groups * 128, shared_bytes}, recipe,
                                    resident);
                        return recipe;
                      }});
}

}  // namespace

Variants wgmma_flash_variants(const AttentionProblem& problem, const StepOptions& options, const Target& target) {
  if (!problem.suits_tensor_cores || target.architecture != 90 || (problem.width != 64 && problem.width != 128))
    return {};
  Variants variants;
  for (const int groups : {1, 2}) {
    for (const int most_keys : {64, 128, 256}) {
      for (const int rounds : {1, 2, 4}) {
        add_wgmma_attention(problem, {groups, most_keys, rounds}, options, target, variants);
      }
    }
  }
  return variants;
}

}  // namespace ingot::cuda
