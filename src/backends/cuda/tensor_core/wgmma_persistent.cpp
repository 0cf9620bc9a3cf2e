#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cuda/tensor_core/wgmma.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

struct PersistentShape {
  int rows, columns;
  int team_groups, teams;
};

constexpr PersistentShape persistent_shapes[] = {
    {128, 128, 1, 2}, {128, 160, 1, 2}, {128, 192, 1, 2}, {128, 96, 1, 2},  {128, 64, 1, 2},
    {256, 64, 1, 2},  {256, 32, 1, 2},  {192, 128, 1, 2}, {64, 256, 1, 2},  {64, 128, 1, 2},
    {128, 256, 2, 1}, {128, 192, 2, 1}, {128, 160, 2, 1}, {128, 128, 2, 1}, {128, 96, 2, 1},
    {128, 64, 2, 1},  {256, 128, 2, 1}, {256, 160, 2, 1}, {192, 192, 3, 1}, {192, 128, 3, 1},
    {192, 64, 3, 1},  {64, 64, 1, 2},   {64, 96, 1, 2},   {64, 192, 1, 2},  {128, 32, 2, 1},
};

/// The bytes in an element of the result and in one of the residual, the smaller first.
std::pair<int, int> result_widths(const Product& product) {
  const auto width = [](const View& view) { return static_cast<int>(size_of(view.element)); };
  return std::minmax({width(product.out), width(product.residual.value_or(product.out))});
}

class PersistentPlan {
 public:
  PersistentPlan(const Product& product, const PersistentShape& shape, int sharers, const Target& target)
      : product_(product),
        teams_(shape.teams),
        pipeline_(product, shape.rows, shape.columns, shape.team_groups),
        chunk_columns_(std::gcd(shape.columns, 128 / result_widths(product).second)),
        clusters_(target.multiprocessors / sharers) {
    pipeline_.sharers = sharers;
    // A place for each chunk lets a warp go on without waiting for its stores, but stages matter more.
    const int chunks = shape.rows / shape.team_groups / 64 * shape.columns / chunk_columns_;
    const int chunk_bytes = 16 * chunk_columns_ * result_widths(product).second;
    const int term_bytes = shape.columns * (product.epilogue.quantized ? 8 : 2);
    for (slots_ = chunks;; --slots_) {
      if (chunks % slots_ != 0) continue;
      const int64_t epilogue_bytes = round_up(groups() * 4 * (slots_ * chunk_bytes + term_bytes), 16);
      const int64_t ring_bytes = target.shared_bytes - epilogue_bytes - WgmmaPipeline::barrier_bytes;
      pipeline_.stages = std::min(ring_bytes / pipeline_.stage_bytes(), WgmmaPipeline::most_stages);
      pipeline_.barriers_at = pipeline_.stages * pipeline_.stage_bytes() + epilogue_bytes;
      // A residual that comes in parts is waited for, which only the other team's long main loop can hide.
      const double hidden_parts = teams_ == 2 ? pipeline_.steps * pipeline_.multiply_cycles() / 3000 : 0;
      if (pipeline_.stages >= 4 || slots_ == 1 || (product.residual && 2 * chunks > hidden_parts * slots_)) break;
    }
  }

  bool fits() const { return pipeline_.stages >= 3 && clusters_ > 0; }

  std::string name() const {
    return fmt::format("ingot/wgmma_{}_{}{}", pipeline_.tiling.name(), teams_ == 2 ? "pingpong" : "persistent",
                       pipeline_.sharers == 2 ? "_paired" : "");
  }

  double cycles(const StepOptions& options) const {
    const Tiling& tiling = pipeline_.tiling;
    const double rounds = ceil_div(typical(tiles(), options), clusters_);
    const double load_cycles = (tiling.rows + tiling.columns / std::sqrt(pipeline_.sharers)) * pipeline_.span / 72;
    const double multiply_cycles = pipeline_.multiply_cycles();
    const double step_cycles = std::max(multiply_cycles, load_cycles) + 0.1 * std::min(multiply_cycles, load_cycles);
    const double main_loop = pipeline_.steps * step_cycles * (pipeline_.stages < 4 && pipeline_.steps > 16 ? 1.07 : 1);
    const bool is_cheap = product_.epilogue.activation.kind <= Activation::Kind::clip;
    const double epilogue =
        400 + tiling.rows * tiling.columns / (is_cheap ? 14.0 : 7.5) * (product_.epilogue.quantized ? 1.3 : 1);
    const double start = pipeline_.sharers == 2 ? 3600 : 2700;
    if (teams_ == 1) return start + rounds * (main_loop + epilogue);
    return start + (rounds - 1) * std::max(main_loop, (main_loop + epilogue) / 2) + main_loop + 1.25 * epilogue;
  }

  Recipe recipe() const {
    TemplateCall call = pipeline_.describe(product_);
    call.number("teams", teams_).number("chunk_columns", chunk_columns_).number("slots", slots_).size("tiles", tiles());
    call.tensor_map("out_map", matrix_map(product_.out, output_address(), 16, chunk_columns_));
    if (const auto& residual = product_.residual) {
      const Address address = input_address(product_.epilogue.residual_input());
      call.tensor_map("residual_map", matrix_map(*residual, address, 16, chunk_columns_));
      call.flag("residual_is_batched", stride_of(*residual, 0) != 0);
    }

    // A scheduler has 512 registers a lane. Where even shares are too few, a whole warpgroup hosts the producer, and
    // gives most of its share away.
    const int sums = pipeline_.tiling.rows * pipeline_.tiling.columns / (128 * pipeline_.team_groups);
    const bool trades_registers = sums + 48 > 512 / (groups() + 1);
    call.number("producer_registers", groups() == 2 ? 40 : 32);
    call.number("consumer_registers", !trades_registers ? 0 : groups() == 2 ? 232 : 160);

    const KernelCall launch = {.entry = "wgmma_persistent",
                               .grid = {min(tiles(), clusters_) * pipeline_.sharers, 1, 1},
                               .threads = groups() * 128 + (trades_registers ? 128 : 32),
                               .shared_bytes = pipeline_.shared_bytes(),
                               .cluster = pipeline_.sharers};
    Recipe recipe;
    call.finish("wgmma_persistent.cuh", launch, recipe);
    return recipe;
  }

 private:
  int groups() const { return teams_ * pipeline_.team_groups; }
  /// Of a cluster.
  Expr tiles() const {
    return Tiling{pipeline_.tiling.rows * pipeline_.sharers, pipeline_.tiling.columns}.tiles(product_);
  }

  Product product_;
  int teams_;
  WgmmaPipeline pipeline_;
  int chunk_columns_;
  int clusters_;
  int slots_ = 0;
};

}  // namespace

Variants wgmma_persistent_variants(const Product& product, const StepOptions& options, const Target& target) {
  const bool has_shared_bias = !product.bias || stride_of(*product.bias, 0) == 0;
  const bool repeats_residual_row = product.residual && product.rows != 1 && product.residual->strides[1] == 0;
  if (!suits_wgmma(product, target) || !product.results_are_aligned(std::max(16 / result_widths(product).first, 8)) ||
      !has_shared_bias || repeats_residual_row) {
    return {};
  }
  Variants variants;
  for (const PersistentShape& shape : persistent_shapes) {
    for (const int sharers : {1, 2}) {
      const PersistentPlan plan(product, shape, sharers, target);
      if (plan.fits()) variants.push_back({plan.name(), plan.cycles(options), [plan] { return plan.recipe(); }});
    }
  }
  return variants;
}

}  // namespace ingot::cuda
