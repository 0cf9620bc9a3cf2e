#include <algorithm>
#include <numeric>

#include "backends/cuda/tensor_core/wgmma.h"
#include "graph/inspect.h"

namespace ingot::cuda {
namespace {

/// A warpgroup's tile, in blocks of 64 pixels: 8 x 8, or 64 x 1 in an image of one line.
struct HaloShape {
  int block_x, blocks_x, blocks_y;
};

constexpr HaloShape halo_shapes[] = {{8, 1, 1}, {8, 2, 1}, {8, 2, 2}, {8, 1, 3}, {64, 1, 1}, {64, 2, 1}, {64, 3, 1}};

class HaloConfig {
 public:
  HaloConfig(const GemmProblem& gemm, const HaloShape& shape, int tile_n, const Target& target)
      : gemm_(gemm),
        shape_(shape),
        pipeline_(gemm, 64 * shape.blocks_x * shape.blocks_y, tile_n, 1),
        tile_x_(shape.block_x * shape.blocks_x),
        tile_y_(64 / shape.block_x * shape.blocks_y),
        patch_x_(gemm.axes[0].input_span(tile_x_)),
        patch_y_(gemm.axes[1].input_span(tile_y_)),
        patch_bytes_(round_up(patch_x_ * patch_y_ * pipeline_.k_bytes, 1024)),
        filter_tiles_(gemm.batches.offset() * ceil_div(gemm.n.offset(), tile_n)),
        blocks_(std::max<int64_t>(target.multiprocessors / filter_tiles_, 1)) {
    const int64_t room = target.shared_bytes - WgmmaPipeline::barrier_bytes;
    keeps_weights_ = pipeline_.k_tiles * b_bytes() + 2 * patch_bytes_ <= room;
    if (!keeps_weights_) b_stages_ = std::min((room - 2 * patch_bytes_) / b_bytes(), 64 * 1024 / b_bytes() + 2);
    b_stages_ = std::min<int64_t>(b_stages_, 24);
    a_stages_ = std::min<int64_t>((room - weight_bytes()) / patch_bytes_, 6);
  }

  bool fits() const {
    constexpr int max_box = 256;
    return accumulators() <= 160 && std::max(patch_x_, patch_y_) <= max_box && (keeps_weights_ || b_stages_ >= 4) &&
           filter_tiles_ < 1 << 16;
  }

  std::string name() const { return fmt::format("ingot/wgmma_halo_{}x{}x{}", tile_y_, tile_x_, pipeline_.tiling.n); }

  double cycles(const StepOptions& options, const Target& target) const {
    const double rounds =
        ceil_div(typical(tiles(), options), blocks_) * ceil_div(filter_tiles_, target.multiprocessors);
    const int64_t patches = pipeline_.k_tiles / (gemm_.axes[0].window * gemm_.axes[1].window).offset();
    const double load_cycles = (patches * patch_bytes_ + (keeps_weights_ ? 0 : pipeline_.k_tiles * b_bytes())) / 64.0;
    const double main_loop = std::max(pipeline_.k_tiles * pipeline_.multiply_cycles(), load_cycles);
    const double epilogue = 400 + accumulators() * 10;
    return 2700 + (rounds - 1) * std::max(main_loop, (main_loop + epilogue) / 2) + main_loop + epilogue;
  }

  Recipe recipe() const {
    const int vector = std::gcd<int64_t>(std::gcd(gemm_.n.offset(), pipeline_.tiling.n) / 4, 8);
    const bool reallocates_registers = accumulators() > 64;
    const int64_t barriers_at = a_stages_ * patch_bytes_ + weight_bytes();
    Recipe recipe = {.runs_tail = gemm_.tail && vector == 8};
    TemplateCall call = describe(gemm_, vector, recipe.runs_tail);
    pipeline_.tiling.describe(call);
    call.number("block_x", shape_.block_x).number("blocks_x", shape_.blocks_x).number("blocks_y", shape_.blocks_y);
    call.number("patch_x", patch_x_).number("patch_y", patch_y_).number("patch_bytes", patch_bytes_);
    call.number("a_stages", a_stages_).number("b_stages", b_stages_).number("barriers_at", barriers_at);
    call.flag("keeps_weights", keeps_weights_).flag("reallocates_registers", reallocates_registers);
    call.number("vector", vector).size("tiles", tiles());
    call.tensor_map("a_map", image_map()).tensor_map("b_map", permuted_filter_map(gemm_, pipeline_, vector));
    call.finish("wgmma_halo.cuh",
                {.entry = "wgmma_halo",
                 .grid = {min(tiles(), blocks_), filter_tiles_, 1},
                 .threads = reallocates_registers ? 384 : 288,
                 .shared_bytes = barriers_at + WgmmaPipeline::barrier_bytes},
                recipe);
    return recipe;
  }

 private:
  int accumulators() const { return pipeline_.tiling.m * pipeline_.tiling.n / 128; }
  int64_t b_bytes() const { return pipeline_.tiling.n * pipeline_.k_bytes; }
  int64_t weight_bytes() const { return (keeps_weights_ ? pipeline_.k_tiles : b_stages_) * b_bytes(); }
  Expr tiles() const {
    const auto& [x, y, z] = gemm_.axes;
    return gemm_.images * z.out * ceil_div(y.out, tile_y_) * ceil_div(x.out, tile_x_);
  }

  /// By channel, group, x, y, and plane of any image.
  TensorMap image_map() const {
    const auto& [x, y, z] = gemm_.axes;
    const Expr group_bytes = gemm_.channels() * gemm_.element_bytes();
    const Expr pixel_bytes = gemm_.pixel_bytes();
    return {.address = input_address(0),
            .shape = {floor_div(group_bytes, 2), gemm_.batches, x.in, y.in, gemm_.images * z.in},
            .byte_strides = {group_bytes, pixel_bytes, pixel_bytes * x.in, pixel_bytes * x.in * y.in},
            .box = {pipeline_.k_bytes / 2, 1, patch_x_, patch_y_, 1},
            .swizzle_bytes = pipeline_.k_bytes};
  }

  GemmProblem gemm_;
  HaloShape shape_;
  WgmmaPipeline pipeline_;
  int64_t tile_x_, tile_y_, patch_x_, patch_y_, patch_bytes_;
  int64_t filter_tiles_;
  int64_t blocks_;  ///< For each tile of filters.
  bool keeps_weights_ = false;
  int64_t a_stages_ = 0, b_stages_ = 1;
};

bool suits_halo(const GemmProblem& gemm, const Target& target) {
  const auto is_dense_window = [](const WindowAxis& axis) {
    return axis.stride == 1 && axis.window.is_constant() && !may_read_only_padding(axis.in, axis.out);
  };
  return has_wgmma_for(gemm, target) && gemm.element_bytes() <= 2 && gemm.is_convolution && !gemm.transposed &&
         std::ranges::all_of(gemm.axes, is_dense_window) && gemm.batches.is_constant() &&
         gemm.n.constant().value_or(0) > 0 && is_multiple(gemm.n, 8);
}

}  // namespace

KernelConfigs wgmma_halo_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  if (!suits_halo(gemm, target)) return {};
  KernelConfigs configs;
  for (const HaloShape& shape : halo_shapes) {
    if ((shape.block_x == 64) != (gemm.axes[1].out == 1)) continue;
    for (const int tile_n : {16, 32, 48, 64, 80, 96, 128, 160}) {
      const HaloConfig config(gemm, shape, tile_n, target);
      if (!config.fits() || tile_n > round_up(gemm.n.offset(), gemm.n.offset() > 96 ? 32 : 16)) continue;
      configs.push_back({config.name(), config.cycles(options, target), [config] { return config.recipe(); }});
    }
  }
  return configs;
}

}  // namespace ingot::cuda
