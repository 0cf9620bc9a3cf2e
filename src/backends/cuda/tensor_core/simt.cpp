#include "backends/cuda/tensor_core/gemm_problem.h"

namespace ingot::cuda {
namespace {

void add_simt(const GemmProblem& gemm, const GemmTiling& tiling, const StepOptions& options, const Target& target,
              KernelConfigs& configs) {
  if (!may_split_in_workspace(gemm, tiling, options, target)) return;
  const double waves = ceil_div(typical(tiling.tiles(gemm), options) * tiling.splits, target.multiprocessors);
  const double k_tiles = ceil_div(typical(gemm.k, options), tiling.k * tiling.splits);
  const double k_tile_cycles = tiling.k * (tiling.m * tiling.n / 128.0 + (tiling.m + tiling.n) / 4.0);
  const double cycles = k_tiles * (waves * k_tile_cycles + 300) + (tiling.splits > 1 ? 2500 + 100 * tiling.splits : 0);

  configs.push_back({"ingot/simt_" + tiling.name(), cycles, [=] {
                       TemplateCall call = describe(gemm, 4);
                       call.flag("a_is_k_major", stride_of(gemm.a, 1) != 1 || gemm.is_convolution);
                       call.flag("b_is_k_major", stride_of(gemm.b, 2) != 1);
                       const int shared_bytes = 2 * tiling.k * (tiling.m + tiling.n + 8) * 4;
                       const KernelCall launch = {.entry = "simt_gemm", .threads = 256, .shared_bytes = shared_bytes};
                       return split_k_recipe(gemm, tiling, call, launch, tiling.n > 64 ? 1 : 2);
                     }});
}

}  // namespace

KernelConfigs simt_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  KernelConfigs configs;
  for (const auto& [tile_m, tile_n] : {std::pair{128, 128}, {128, 64}, {64, 64}}) {
    for (const int splits : {1, 2, 4, 8, 16}) add_simt(gemm, {tile_m, tile_n, 16, splits}, options, target, configs);
  }
  return configs;
}

}  // namespace ingot::cuda
