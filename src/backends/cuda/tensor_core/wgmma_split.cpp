#include <algorithm>
#include <cmath>

#include "backends/cuda/tensor_core/wgmma.h"

namespace ingot::cuda {
namespace {

constexpr std::pair<int, int> split_shapes[] = {{64, 16},  {64, 32},  {64, 48},  {64, 64},  {64, 96},
                                                {64, 128}, {128, 32}, {128, 64}, {128, 96}, {128, 128}};

class SplitKConfig {
 public:
  SplitKConfig(const GemmProblem& gemm, int tile_m, int tile_n, int splits, bool is_alone, const Target& target)
      : gemm_(gemm), pipeline_(gemm, tile_m, tile_n, tile_m / 64), is_alone_(is_alone) {
    pipeline_.tiling.splits = splits;
    pipeline_.runs_tail = gemm.tail.has_value();
    // A block that takes half of an SM's shared memory lets the next kernel start and fetch its weights (PDL). But two
    // blocks of this kernel may then share an SM while others idle; `is_alone` takes more than half to prevent that.
    const int64_t half = (target.shared_bytes - 1024) / 2;
    const int64_t room = (is_alone ? target.shared_bytes : half) - WgmmaPipeline::barrier_bytes;
    const int64_t reduce_buffer_bytes = splits * round_up(ceil_div(tile_m, splits), 8) * tile_n * 4;
    pipeline_.stages = std::min({k_tiles(), room / pipeline_.stage_bytes(), WgmmaPipeline::max_stages});
    const int64_t ring_bytes = pipeline_.stages * pipeline_.stage_bytes();
    reduce_buffer_at_ = ring_bytes + reduce_buffer_bytes <= room ? ring_bytes : 0;
    pipeline_.barriers_at = std::max({ring_bytes, reduce_buffer_at_ + reduce_buffer_bytes, is_alone ? half : 0});
  }

  bool fits(const Target& target) const {
    return pipeline_.k_tiles >= pipeline_.tiling.splits && pipeline_.stages >= std::min<int64_t>(k_tiles(), 2) &&
           pipeline_.shared_bytes() <= target.shared_bytes;
  }
  std::string name() const { return "ingot/wgmma_" + pipeline_.tiling.name() + (is_alone_ ? "_alone" : ""); }

  double cycles(const StepOptions& options, const Target& target) const {
    const GemmTiling& tiling = pipeline_.tiling;
    const double blocks = typical(tiling.tiles(gemm_), options) * tiling.splits;
    // Clusters do not fill every multiprocessor.
    const double waves = std::ceil(blocks / (target.multiprocessors * (tiling.splits > 2 ? 0.91 : 1)));
    const double load_bytes = (tiling.m + tiling.n * (pipeline_.stages < k_tiles() ? 1 : 0.5)) * pipeline_.k_bytes;
    const double main_loop =
        k_tiles() * std::max({pipeline_.multiply_cycles(), load_bytes / 64, 1300.0 / pipeline_.stages});
    const double epilogue = tiling.m * tiling.n / (tiling.splits > 1 ? 4.0 : 6.0);
    const double reduction = tiling.splits == 1 ? 0 : reduce_buffer_at_ == 0 ? 1000 : 700;
    if (is_alone_) return 1500 + waves * (1800 + reduction + main_loop + epilogue);
    const double crowding = std::max(waves, blocks * 2 > target.multiprocessors ? 1.4 : 1.1);
    return 1500 + std::ceil(waves / 2) * (1300 + reduction) + crowding * (main_loop + epilogue);
  }

  Recipe recipe() const {
    const GemmTiling& tiling = pipeline_.tiling;
    TemplateCall call = pipeline_.describe(gemm_);
    call.number("reduce_buffer_at", reduce_buffer_at_);
    const KernelCall launch = {.entry = "wgmma_split",
                               .grid = {tiling.tiles(gemm_) * tiling.splits, 1, 1},
                               .threads = pipeline_.team_warpgroups * 128 + 32,
                               .shared_bytes = pipeline_.shared_bytes(),
                               .cluster = tiling.splits};
    Recipe recipe = {.runs_tail = pipeline_.runs_tail};
    call.finish("wgmma_split.cuh", launch, recipe, is_alone_ || tiling.m * tiling.n > 128 * 64 ? 1 : 2);
    return recipe;
  }

 private:
  /// Of the busiest block.
  int64_t k_tiles() const { return ceil_div(pipeline_.k_tiles, pipeline_.tiling.splits); }

  GemmProblem gemm_;
  WgmmaPipeline pipeline_;
  bool is_alone_;
  int64_t reduce_buffer_at_ = 0;
};

}  // namespace

KernelConfigs wgmma_split_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  if (!suits_wgmma(gemm, target)) return {};
  KernelConfigs configs;
  for (const auto& [tile_m, tile_n] : split_shapes) {
    for (const int splits : {1, 2, 3, 4, 6, 8}) {
      for (const bool is_alone : {false, true}) {
        const SplitKConfig config(gemm, tile_m, tile_n, splits, is_alone, target);
        if (config.fits(target))
          configs.push_back({config.name(), config.cycles(options, target), [config] { return config.recipe(); }});
      }
    }
  }
  return configs;
}

}  // namespace ingot::cuda
