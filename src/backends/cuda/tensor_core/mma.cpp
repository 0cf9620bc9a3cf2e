#include <algorithm>

#include "backends/cuda/tensor_core/product.h"

namespace ingot::cuda {
namespace {

struct MmaShape {
  int rows, columns;
  int row_warps, column_warps;
};

constexpr MmaShape mma_shapes[] = {
    {128, 256, 2, 4}, {256, 128, 4, 2}, {128, 128, 2, 2}, {128, 64, 4, 1}, {64, 128, 2, 2},
    {128, 32, 4, 1},  {64, 64, 2, 2},   {64, 32, 4, 1},   {32, 64, 2, 2},  {32, 32, 2, 2},
};

void add_mma(const Product& product, const MmaShape& shape, int splits, const StepOptions& options,
             const Target& target, Variants& variants) {
  const bool b_by_columns = is_vectorizable(product.b, 1, product.piece());
  const int64_t depth = typical(product.depth, options);
  const bool is_small = shape.rows * shape.columns <= 64 * 64;
  const int span = is_small && depth * product.width() > 192 ? 128 : 64;
  const Tiling tiling = {shape.rows, shape.columns, span / product.width(), splits};
  if (!may_split_in_workspace(product, tiling, options, target)) return;

  const int warps = shape.row_warps * shape.column_warps;
  const int64_t steps = ceil_div(depth, tiling.depth * splits);
  const int64_t b_bytes = b_by_columns ? shape.columns * (span + 16) : tiling.depth * (shape.columns * 2 + 16);
  const int64_t stage_bytes = shape.rows * (span + 16) + b_bytes;
  const int64_t stages = std::min({steps + 1, target.shared_bytes / stage_bytes, int64_t{4}});
  const int64_t staging_bytes = warps * 16 * (shape.columns / shape.column_warps + 8) * 4;
  const int64_t shared_bytes = std::max(stages * stage_bytes, staging_bytes);
  if (stages < 2) return;

  const double rounds = ceil_div(typical(tiling.tiles(product), options) * splits, target.multiprocessors);
  const double step_cycles = span / 2.0 * (shape.rows * shape.columns / 1200.0 + (shape.rows + shape.columns) / 32.0);
  const double cycles = 3000 + rounds * (steps * step_cycles + shape.rows * shape.columns / 4.0 + 400) + steps * 250 +
                        (splits > 1 ? 2500 + 100 * splits + rounds * shape.rows * shape.columns / 2 : 0);
  variants.push_back({"ingot/mma_" + tiling.name(), cycles, [=] {
                        TemplateCall call = describe(product, 8);
                        call.number("row_warps", shape.row_warps).number("column_warps", shape.column_warps);
                        call.number("stages", stages).flag("b_by_columns", b_by_columns);
                        const KernelCall launch = {
                            .entry = "mma_gemm", .threads = warps * 32, .shared_bytes = shared_bytes};
                        const int sums_a_thread = shape.rows * shape.columns / launch.threads;
                        return recipe_with_partial_sums(product, tiling, call, launch, sums_a_thread > 64 ? 1 : 3);
                      }});
}

}  // namespace

Variants mma_variants(const Product& product, const StepOptions& options, const Target& target) {
  // Only 16-bit elements can be transposed on their way to the tensor cores.
  const bool b_is_aligned =
      is_vectorizable(product.b, 1, product.piece()) || (product.width() == 2 && is_vectorizable(product.b, 2, 8));
  if (!product.suits_tensor_cores(target) || !is_vectorizable(product.a, 2, product.piece()) || !b_is_aligned) {
    return {};
  }
  Variants variants;
  for (const MmaShape& shape : mma_shapes) {
    for (const int splits : {1, 2, 4, 8, 16}) add_mma(product, shape, splits, options, target, variants);
  }
  return variants;
}

}  // namespace ingot::cuda
