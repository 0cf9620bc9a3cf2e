#include "backends/cuda/tensor_core/product.h"

namespace ingot::cuda {
namespace {

void add_simt(const Product& product, const Tiling& tiling, const StepOptions& options, const Target& target,
              Variants& variants) {
  if (!may_split_in_workspace(product, tiling, options, target)) return;
  const double rounds = ceil_div(typical(tiling.tiles(product), options) * tiling.splits, target.multiprocessors);
  const double steps = ceil_div(typical(product.depth, options), tiling.depth * tiling.splits);
  const double step_cycles =
      tiling.depth * (tiling.rows * tiling.columns / 128.0 + (tiling.rows + tiling.columns) / 4.0);
  const double cycles = steps * (rounds * step_cycles + 300) + (tiling.splits > 1 ? 2500 + 100 * tiling.splits : 0);

  variants.push_back({"ingot/simt_" + tiling.name(), cycles, [=] {
                        TemplateCall call = describe(product, 4);
                        call.flag("a_by_rows", stride_of(product.a, 1) != 1 || product.is_convolution);
                        call.flag("b_by_columns", stride_of(product.b, 2) != 1);
                        const int shared_bytes = 2 * tiling.depth * (tiling.rows + tiling.columns + 8) * 4;
                        const KernelCall launch = {.entry = "simt_gemm", .threads = 256, .shared_bytes = shared_bytes};
                        return recipe_with_partial_sums(product, tiling, call, launch, tiling.columns > 64 ? 1 : 2);
                      }});
}

}  // namespace

Variants simt_variants(const Product& product, const StepOptions& options, const Target& target) {
  Variants variants;
  for (const auto& [rows, columns] : {std::pair{128, 128}, {128, 64}, {64, 64}}) {
    for (const int splits : {1, 2, 4, 8, 16}) add_simt(product, {rows, columns, 16, splits}, options, target, variants);
  }
  return variants;
}

}  // namespace ingot::cuda
