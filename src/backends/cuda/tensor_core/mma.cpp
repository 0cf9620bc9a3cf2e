#include <algorithm>

#include "backends/cuda/tensor_core/gemm_problem.h"

namespace ingot::cuda {
namespace {

struct MmaShape {
  int m, n;
  int row_warps, column_warps;
};

constexpr MmaShape mma_shapes[] = {
    {128, 256, 2, 4}, {256, 128, 4, 2}, {128, 128, 2, 2}, {128, 64, 4, 1}, {64, 128, 2, 2},
    {128, 32, 4, 1},  {64, 64, 2, 2},   {64, 32, 4, 1},   {32, 64, 2, 2},  {32, 32, 2, 2},
};

void add_mma(const GemmProblem& gemm, const MmaShape& shape, int splits, const StepOptions& options,
             const Target& target, KernelConfigs& configs) {
  const bool b_is_k_major = is_vectorizable(gemm.b, 1, gemm.vector_elements());
  const int64_t k = typical(gemm.k, options);
  const bool is_small = shape.m * shape.n <= 64 * 64;
  const int k_bytes = is_small && k * gemm.element_bytes() > 192 ? 128 : 64;
  const GemmTiling tiling = {shape.m, shape.n, k_bytes / gemm.element_bytes(), splits};
  if (!may_split_in_workspace(gemm, tiling, options, target)) return;

  const int warps = shape.row_warps * shape.column_warps;
  const int64_t k_tiles = ceil_div(k, tiling.k * splits);
  const int64_t b_bytes = b_is_k_major ? shape.n * (k_bytes + 16) : tiling.k * (shape.n * 2 + 16);
  const int64_t stage_bytes = shape.m * (k_bytes + 16) + b_bytes;
  const int64_t stages = std::min({k_tiles + 1, target.shared_bytes / stage_bytes, int64_t{4}});
  const int64_t staging_bytes = warps * 16 * (shape.n / shape.column_warps + 8) * 4;
  const int64_t shared_bytes = std::max(stages * stage_bytes, staging_bytes);
  if (stages < 2) return;

  const double waves = ceil_div(typical(tiling.tiles(gemm), options) * splits, target.multiprocessors);
  const double k_tile_cycles = k_bytes / 2.0 * (shape.m * shape.n / 1200.0 + (shape.m + shape.n) / 32.0);
  const double cycles = 3000 + waves * (k_tiles * k_tile_cycles + shape.m * shape.n / 4.0 + 400) + k_tiles * 250 +
                        (splits > 1 ? 2500 + 100 * splits + waves * shape.m * shape.n / 2 : 0);
  configs.push_back({"ingot/mma_" + tiling.name(), cycles, [=] {
                       TemplateCall call = describe(gemm, 8);
                       call.number("row_warps", shape.row_warps).number("column_warps", shape.column_warps);
                       call.number("stages", stages).flag("b_is_k_major", b_is_k_major);
                       const KernelCall launch = {
                           .entry = "mma_gemm", .threads = warps * 32, .shared_bytes = shared_bytes};
                       const int accumulators_per_thread = shape.m * shape.n / launch.threads;
                       return split_k_recipe(gemm, tiling, call, launch, accumulators_per_thread > 64 ? 1 : 3);
                     }});
}

}  // namespace

KernelConfigs mma_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  // `ldmatrix.trans` takes only 16-bit elements, so an 8-bit B must be K-major.
  const bool b_is_aligned = is_vectorizable(gemm.b, 1, gemm.vector_elements()) ||
                            (gemm.element_bytes() == 2 && is_vectorizable(gemm.b, 2, 8));
  if (!gemm.suits_tensor_cores(target) || !is_vectorizable(gemm.a, 2, gemm.vector_elements()) || !b_is_aligned) {
    return {};
  }
  KernelConfigs configs;
  for (const MmaShape& shape : mma_shapes) {
    for (const int splits : {1, 2, 4, 8, 16}) add_mma(gemm, shape, splits, options, target, configs);
  }
  return configs;
}

}  // namespace ingot::cuda
