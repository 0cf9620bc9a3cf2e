#include <algorithm>
#include <cmath>

#include "backends/cuda/tensor_core/wgmma.h"

namespace ingot::cuda {
namespace {

constexpr std::pair<int, int> split_shapes[] = {{64, 16},  {64, 32},  {64, 48},  {64, 64},  {64, 96},
                                                {64, 128}, {128, 32}, {128, 64}, {128, 96}, {128, 128}};

class SplitPlan {
 public:
  SplitPlan(const Product& product, int rows, int columns, int splits, bool is_alone, const Target& target)
      : product_(product), pipeline_(product, rows, columns, rows / 64), is_alone_(is_alone) {
    pipeline_.tiling.splits = splits;
    // Half of a multiprocessor leaves room for the next kernel to fetch its weights meanwhile. But two blocks of one
    // kernel may then share a multiprocessor while others are idle, which a block that takes more rules out.
    const int64_t half = (target.shared_bytes - 1024) / 2;
    const int64_t room = (is_alone ? target.shared_bytes : half) - WgmmaPipeline::barrier_bytes;
    const int64_t inbox_bytes = splits * round_up(ceil_div(rows, splits), 8) * columns * 4;
    pipeline_.stages = std::min({steps(), room / pipeline_.stage_bytes(), WgmmaPipeline::most_stages});
    const int64_t ring_bytes = pipeline_.stages * pipeline_.stage_bytes();
    inbox_at_ = ring_bytes + inbox_bytes <= room ? ring_bytes : 0;
    pipeline_.barriers_at = std::max({ring_bytes, inbox_at_ + inbox_bytes, is_alone ? half : 0});
  }

  bool fits(const Target& target) const {
    return pipeline_.steps >= pipeline_.tiling.splits && pipeline_.stages >= std::min<int64_t>(steps(), 2) &&
           pipeline_.shared_bytes() <= target.shared_bytes;
  }
  std::string name() const { return "ingot/wgmma_" + pipeline_.tiling.name() + (is_alone_ ? "_alone" : ""); }

  double cycles(const StepOptions& options, const Target& target) const {
    const Tiling& tiling = pipeline_.tiling;
    const double blocks = typical(tiling.tiles(product_), options) * tiling.splits;
    // Clusters do not fill every multiprocessor.
    const double rounds = std::ceil(blocks / (target.multiprocessors * (tiling.splits > 2 ? 0.91 : 1)));
    const double step_bytes = (tiling.rows + tiling.columns * (pipeline_.stages < steps() ? 1 : 0.5)) * pipeline_.span;
    const double main_loop =
        steps() * std::max({pipeline_.multiply_cycles(), step_bytes / 64, 1300.0 / pipeline_.stages});
    const double epilogue = tiling.rows * tiling.columns / (tiling.splits > 1 ? 4.0 : 6.0);
    const double meeting = tiling.splits == 1 ? 0 : inbox_at_ == 0 ? 1000 : 700;
    if (is_alone_) return 1500 + rounds * (1800 + meeting + main_loop + epilogue);
    const double crowding = std::max(rounds, blocks * 2 > target.multiprocessors ? 1.4 : 1.1);
    return 1500 + std::ceil(rounds / 2) * (1300 + meeting) + crowding * (main_loop + epilogue);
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
    call.finish("wgmma_split.cuh", launch, recipe, is_alone_ || tiling.rows * tiling.columns > 128 * 64 ? 1 : 2);
    return recipe;
  }

 private:
  /// Of the busiest block.
  int64_t steps() const { return ceil_div(pipeline_.steps, pipeline_.tiling.splits); }

  Product product_;
  WgmmaPipeline pipeline_;
  bool is_alone_;
  int64_t inbox_at_ = 0;
};

}  // namespace

Variants wgmma_split_variants(const Product& product, const StepOptions& options, const Target& target) {
  if (!suits_wgmma(product, target)) return {};
  Variants variants;
  for (const auto& [rows, columns] : split_shapes) {
    for (const int splits : {1, 2, 3, 4, 6, 8}) {
      for (const bool is_alone : {false, true}) {
        const SplitPlan plan(product, rows, columns, splits, is_alone, target);
        if (plan.fits(target))
          variants.push_back({plan.name(), plan.cycles(options, target), [plan] { return plan.recipe(); }});
      }
    }
  }
  return variants;
}

}  // namespace ingot::cuda
