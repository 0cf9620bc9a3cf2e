#include <algorithm>

#include "backends/cuda/tensor_core/product.h"

namespace ingot::cuda {
namespace {

struct PatchShape {
  int warps_x, warps_y, row_blocks;
};

constexpr PatchShape patch_shapes[] = {{2, 2, 1}, {2, 2, 2}, {2, 2, 4}, {2, 4, 2}, {4, 2, 2}, {7, 1, 2}, {7, 1, 4}};

void add_patch(const Product& product, const PatchShape& shape, const StepOptions& options, const Target& target,
               Variants& variants) {
  const WindowAxis& x = product.axes[0];
  const WindowAxis& y = product.axes[1];
  const int tile_x = shape.warps_x * 8;
  const int tile_y = shape.warps_y * shape.row_blocks * 2;
  const int columns = product.columns.range().max <= 32 ? 32 : 64;
  const int warps = shape.warps_x * shape.warps_y;
  const int64_t steps = ceil_div(product.depth.offset() * product.width(), 32);

  // As in `PatchConv`.
  const int64_t pixel_pitch = (product.channels().offset() / product.piece() | 1) * 16;
  const int64_t patch_bytes = y.reach(tile_y) * round_up(x.reach(tile_x), x.stride) * pixel_pitch;
  const int64_t shared_bytes = columns * (steps * 32 + 16) + 2 * patch_bytes;
  const int registers =
      shape.row_blocks * columns * (product.residual ? 3 : 2) / 4 + 64 + (product.epilogue.quantized ? columns / 2 : 0);
  if (shared_bytes > target.shared_bytes || registers > 232) return;
  const int resident =
      std::min<int64_t>(512 / registers * 4 / warps, (target.shared_bytes + 1024) / (shared_bytes + 1024));

  const Expr tiles = product.images * ceil_div(y.out, tile_y) * ceil_div(x.out, tile_x);
  const Expr column_tiles = ceil_div(product.columns, columns);
  const int64_t blocks = std::max<int64_t>(1, target.multiprocessors * resident / typical(column_tiles, options));
  const double rounds = ceil_div(typical(tiles * column_tiles, options), target.multiprocessors);
  const double step_cycles = std::max(shape.row_blocks * columns / 5.0, 4.0 * shape.row_blocks + columns / 4.0);
  const double tile_cycles = warps * (steps * step_cycles + shape.row_blocks * columns) + patch_bytes / 64.0;
  const double cycles = 2000 + rounds * tile_cycles * (resident > 1 ? 1 : 1.2);

  variants.push_back({fmt::format("ingot/patch_{}x{}_warps{}", tile_y, tile_x, warps), cycles, [=] {
                        TemplateCall call = describe(product, 8);
                        call.number("warps_x", shape.warps_x).number("warps_y", shape.warps_y).size("tiles", tiles);
                        call.number("row_blocks", shape.row_blocks).number("tile_columns", columns);
                        Recipe recipe;
                        call.finish("patch_conv.cuh",
                                    {"patch_conv", {min(tiles, blocks), column_tiles, 1}, warps * 32, shared_bytes},
                                    recipe, resident);
                        return recipe;
                      }});
}

}  // namespace

Variants patch_variants(const Product& product, const StepOptions& options, const Target& target) {
  const int64_t most_depth = 1280 / product.width();  // The kernel unrolls all of it.
  if (!product.suits_tensor_cores(target) || !product.has_flat_window() || product.batches != 1 ||
      !product.channels().is_constant() || product.depth.range().min == 0 || product.depth.range().max > most_depth ||
      product.columns.range().max > 128 || !is_vectorizable(product.a, 2, product.piece()) ||
      !is_vectorizable(product.b, 1, product.piece())) {
    return {};
  }
  Variants variants;
  for (const PatchShape& shape : patch_shapes) add_patch(product, shape, options, target, variants);
  return variants;
}

}  // namespace ingot::cuda
