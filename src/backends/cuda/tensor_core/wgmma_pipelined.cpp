#include <algorithm>

#include "backends/cuda/tensor_core/attention.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

struct PipelinedShape {
  int warpgroups;
  int max_keys;  // In a tile.
  bool takes_turns;
};

constexpr PipelinedShape pipelined_shapes[] = {
    {3, 128, true}, {2, 128, true}, {3, 128, false}, {3, 64, true}, {2, 64, true}};

/// A tensor map can neither be empty nor repeat elements.
bool has_head_map(const View& view, const AttentionProblem& problem) {
  for (int axis = 0; axis < 3; ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] == 0) return false;
  }
  return view.shape[2] == problem.queries || view.shape[2].range().min > 0;
}

/// Boxes of 64 elements of `tokens` tokens.
TensorMap head_map(const View& view, int input, int64_t tokens) {
  const auto bytes = [&](int axis) { return 2 * (view.shape[axis] == 1 ? view.shape[3] : view.strides[axis]); };
  return {.address = input_address(input),
          .shape = {view.shape[3], view.shape[2], view.shape[1], view.shape[0], 1},
          .byte_strides = {bytes(2), bytes(1), bytes(0), bytes(0)},
          .box = {64, tokens, 1, 1, 1},
          .swizzle_bytes = 128};
}

void add_pipelined(const AttentionProblem& problem, const PipelinedShape& shape, bool skips_tiles,
                   const StepOptions& options, const Target& target, KernelConfigs& configs) {
  constexpr int barrier_bytes = 256;
  const int64_t keys = typical(problem.keys, options);
  const int64_t tiles = ceil_div(keys, shape.max_keys);
  const bool divides_evenly = problem.keys.is_constant() && !problem.causal && !problem.generates_bias;
  const ScoreTiling tiling = {shape.warpgroups * 64,
                              divides_evenly || (problem.keys.is_constant() && tiles == 1)
                                  ? round_up(ceil_div(keys, tiles), 16)
                                  : shape.max_keys,
                              skips_tiles};
  const int64_t key_row_bytes = round_up(problem.head_dim.offset(), 64) * 2;
  const int64_t stage_bytes = tiling.keys * (key_row_bytes + round_up(problem.v_head_dim.offset(), 64) * 2);
  const auto bytes_with = [&](int64_t query_stages, int64_t stages) {
    return tiling.queries * (query_stages * key_row_bytes + problem.pitch()) + stages * stage_bytes + barrier_bytes;
  };
  const int query_stages = bytes_with(2, 2) <= target.shared_bytes ? 2 : 1;
  const int64_t stages = std::min<int64_t>((target.shared_bytes - bytes_with(query_stages, 0)) / stage_bytes, 4);
  const int64_t shared_bytes = bytes_with(query_stages, stages);
  const bool holds_bias = problem.holds_bias(skips_tiles);
  const int64_t registers = tiling.keys * (holds_bias ? 4 : 3) / 4 + round_up(problem.v_head_dim.offset(), 16) / 2 + 32;
  const std::string name = fmt::format("ingot/wgmma_pipelined_{}x{}{}{}", tiling.queries, tiling.keys,
                                       shape.takes_turns ? "_turns" : "", tiling.suffix());
  if (stages < 2 || registers > (shape.warpgroups == 2 ? 232 : 160) ||
      std::ranges::count(configs, name, &KernelConfig::name) > 0)
    return;

  const Expr items = problem.batches * problem.heads * ceil_div(problem.queries, tiling.queries);
  const double rounds = ceil_div(typical(items, options), target.multiprocessors);
  const double tile_cycles = tiling.keys * std::max(7.0, (problem.head_dim + problem.v_head_dim).offset() / 24.0) + 60;
  // Two warpgroups overlap less than three.
  const double overlap = shape.warpgroups == 2 ? 1.1 : 1;
  const double cycles = 4500 + rounds * (shape.warpgroups * overlap * tiles * tile_cycles + 1000);

  configs.push_back(
      {name, tiling.cycles(problem, cycles), [=] {
         TemplateCall call = problem.call;
         call.number("row_blocks", 1).number("warpgroups", shape.warpgroups).flag("takes_turns", shape.takes_turns);
         call.number("query_stages", query_stages).number("stages", stages);
         call.flag("keys_may_overhang", !is_multiple(problem.keys, tiling.keys));
         call.number("section", problem.causal || skips_tiles ? 32 : 1);
         call.tensor_map("q_map", head_map(problem.operands[0], 0, tiling.queries));
         call.tensor_map("k_map", head_map(problem.operands[1], 1, tiling.keys));
         call.tensor_map("v_map", head_map(problem.operands[2], 2, tiling.keys));
         return tiling.recipe(problem, call, "wgmma_pipelined.cuh",
                              {.entry = "wgmma_pipelined",
                               .grid = {min(items, target.multiprocessors), 1, 1},
                               .threads = (shape.warpgroups + 1) * 128,
                               .shared_bytes = shared_bytes},
                              1);
       }});
}

}  // namespace

KernelConfigs wgmma_pipelined_configs(const AttentionProblem& problem, const StepOptions& options,
                                      const Target& target) {
  const auto has_map = [&](const View& view) { return has_head_map(view, problem); };
  if (!problem.suits_tensor_cores || problem.element_bytes != 2 || target.architecture != 90 || problem.v_slices > 1 ||
      !std::ranges::all_of(problem.operands, has_map))
    return {};
  KernelConfigs configs;
  for (const bool skips_tiles : ScoreTiling::skipping_choices(problem, options)) {
    for (const PipelinedShape& shape : pipelined_shapes)
      add_pipelined(problem, shape, skips_tiles, options, target, configs);
  }
  return configs;
}

}  // namespace ingot::cuda
