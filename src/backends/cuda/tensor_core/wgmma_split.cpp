#include <algorithm>
#include <cmath>

#include "backends/cuda/tensor_core/wgmma.h"

namespace ingot::cuda {
namespace {

constexpr std::pair<int, int> split_shapes[] = {{64, 16},  {64, 32},  {64, 48},  {64, 64},  {64, 96},
                                                {64, 128}, {128, 32}, {128, 64}, {128, 96}, {128, 128}};

class SplitPlan {
 public:
  SplitPlan(const Product& product, int rows, int columns, int splits, const Target& target)
      : product_(product), pipeline_(product, rows, columns, rows / 64) {
    pipeline_.tiling.splits = splits;
    pipeline_.prefetches_weights = true;
    // Half of a multiprocessor leaves room for the next kernel to fetch its weights meanwhile.
    const int64_t room = (target.shared_bytes - 1024) / 2 - WgmmaPipeline::barrier_bytes;
    const int64_t inbox_bytes = splits * ceil_div(rows, splits) * (columns + 4) * 4;
    pipeline_.stages = std::min({steps(), room / pipeline_.stage_bytes(), WgmmaPipeline::most_stages});
    const int64_t ring_bytes = pipeline_.stages * pipeline_.stage_bytes();
    inbox_at_ = ring_bytes + inbox_bytes <= room ? ring_bytes : 0;
    pipeline_.barriers_at = std::max(ring_bytes, inbox_at_ + inbox_bytes);
  }

  bool fits() const { return pipeline_.steps >= pipeline_.tiling.splits; }
  std::string name() const { return "ingot/wgmma_" + pipeline_.tiling.name(); }

  double cycles(const StepOptions& options, const Target& target) const {
    const Tiling& tiling = pipeline_.tiling;
    const double blocks = typical(tiling.tiles(product_), options) * tiling.splits;
    // Clusters do not fill every multiprocessor.
    const double rounds = std::ceil(blocks / (target.multiprocessors * (tiling.splits > 2 ? 0.91 : 1)));
    const double late_bytes =
        (steps() * (tiling.rows + tiling.columns) - pipeline_.stages * tiling.columns * 0.6) * tiling.depth * 2;
    const double main_loop = std::max(steps() * pipeline_.multiply_cycles(), late_bytes / 40);
    const double epilogue = tiling.rows * tiling.columns / (tiling.splits > 1 ? 6.0 : 8.0);
    const double meeting = tiling.splits == 1 ? 0 : inbox_at_ == 0 ? 600 : 350;
    return 1000 + std::ceil(rounds / 2) * (1000 + meeting) + rounds * (main_loop + epilogue);
  }

  Recipe recipe() const {
    const Tiling& tiling = pipeline_.tiling;
    TemplateCall call = pipeline_.describe(product_);
    call.number("inbox_at", inbox_at_);
    const KernelCall launch = {.entry = "wgmma_split",
                               .grid = {tiling.tiles(product_) * tiling.splits, 1, 1},
                               .threads = pipeline_.team_groups * 128 + 32,
                               .shared_bytes = pipeline_.shared_bytes(),
                               .cluster = tiling.splits};
    Recipe recipe;
    call.finish("wgmma_split.cuh", launch, recipe, tiling.rows * tiling.columns > 128 * 64 ? 1 : 2);
    return recipe;
  }

 private:
  /// Of the busiest block.
  int64_t steps() const { return ceil_div(pipeline_.steps, pipeline_.tiling.splits); }

  Product product_;
  WgmmaPipeline pipeline_;
  int64_t inbox_at_ = 0;
};

}  // namespace

Variants wgmma_split_variants(const Product& product, const StepOptions& options, const Target& target) {
  if (!suits_wgmma(product, target)) return {};
  Variants variants;
  for (const auto& [rows, columns] : split_shapes) {
    for (const int splits : {1, 2, 3, 4, 6, 8}) {
      const SplitPlan plan(product, rows, columns, splits, target);
      if (plan.fits())
        variants.push_back({plan.name(), plan.cycles(options, target), [plan] { return plan.recipe(); }});
    }
  }
  return variants;
}

}  // namespace ingot::cuda
