#include <algorithm>

#include "backends/cuda/tensor_core/gemm_problem.h"

namespace ingot::cuda {
namespace {

struct PatchShape {
  int warps_x, warps_y, row_blocks;
};

constexpr PatchShape patch_shapes[] = {{2, 2, 1}, {2, 2, 2}, {2, 2, 4}, {2, 4, 2}, {4, 2, 2}, {7, 1, 2}, {7, 1, 4}};

void add_patch(const GemmProblem& gemm, const PatchShape& shape, const StepOptions& options, const Target& target,
               KernelConfigs& configs) {
  const WindowAxis& x = gemm.axes[0];
  const WindowAxis& y = gemm.axes[1];
  const int tile_x = shape.warps_x * 8;
  const int tile_y = shape.warps_y * shape.row_blocks * 2;
  const int tile_n = gemm.n.range().max <= 32 ? 32 : 64;
  const int warps = shape.warps_x * shape.warps_y;
  const int64_t k_steps = ceil_div(gemm.k.offset() * gemm.element_bytes(), 32);

  // As in `PatchConv`.
  const int64_t pixel_pitch = (gemm.channels().offset() / gemm.vector_elements() | 1) * 16;
  const int64_t patch_bytes = y.input_span(tile_y) * round_up(x.input_span(tile_x), x.stride) * pixel_pitch;
  const int64_t shared_bytes = tile_n * (k_steps * 32 + 16) + 2 * patch_bytes;
  const int registers =
      shape.row_blocks * tile_n * (gemm.residual ? 3 : 2) / 4 + 64 + (gemm.epilogue.quantized ? tile_n / 2 : 0);
  if (shared_bytes > target.shared_bytes || registers > 232) return;
  const int blocks_per_sm =
      std::min<int64_t>(512 / registers * 4 / warps, (target.shared_bytes + 1024) / (shared_bytes + 1024));

  const Expr tiles = gemm.images * ceil_div(y.out, tile_y) * ceil_div(x.out, tile_x);
  const Expr column_tiles = ceil_div(gemm.n, tile_n);
  const int64_t blocks = std::max<int64_t>(1, target.multiprocessors * blocks_per_sm / typical(column_tiles, options));
  const double waves = ceil_div(typical(tiles * column_tiles, options), target.multiprocessors);
  const double k_step_cycles = std::max(shape.row_blocks * tile_n / 5.0, 4.0 * shape.row_blocks + tile_n / 4.0);
  const double tile_cycles = warps * (k_steps * k_step_cycles + shape.row_blocks * tile_n) + patch_bytes / 64.0;
  const double cycles = 2000 + waves * tile_cycles * (blocks_per_sm > 1 ? 1 : 1.2);

  configs.push_back({fmt::format("ingot/patch_{}x{}_warps{}", tile_y, tile_x, warps), cycles, [=] {
                       TemplateCall call = describe(gemm, 8);
                       call.number("warps_x", shape.warps_x).number("warps_y", shape.warps_y).size("tiles", tiles);
                       call.number("row_blocks", shape.row_blocks).number("tile_n", tile_n);
                       Recipe recipe;
                       call.finish("patch_conv.cuh",
                                   {"patch_conv", {min(tiles, blocks), column_tiles, 1}, warps * 32, shared_bytes},
                                   recipe, blocks_per_sm);
                       return recipe;
                     }});
}

}  // namespace

KernelConfigs patch_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  const int64_t max_k = 1280 / gemm.element_bytes();  // The kernel unrolls all of it.
  if (!gemm.suits_tensor_cores(target) || !gemm.has_flat_window() || gemm.batches != 1 ||
      !gemm.channels().is_constant() || gemm.k.range().min == 0 || gemm.k.range().max > max_k ||
      gemm.n.range().max > 128 || !is_vectorizable(gemm.a, 2, gemm.vector_elements()) ||
      !is_vectorizable(gemm.b, 1, gemm.vector_elements())) {
    return {};
  }
  KernelConfigs configs;
  for (const PatchShape& shape : patch_shapes) add_patch(gemm, shape, options, target, configs);
  return configs;
}

}  // namespace ingot::cuda
