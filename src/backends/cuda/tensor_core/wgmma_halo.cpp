#include <algorithm>
#include <numeric>

#include "backends/cuda/generate/moments.h"
#include "backends/cuda/tensor_core/joint.h"
#include "backends/cuda/tensor_core/wgmma.h"
#include "base/data_type.h"
#include "graph/inspect.h"
#include "plan/joint.h"

namespace ingot::cuda {
namespace {

/// A warpgroup's tile, in blocks of 64 pixels: 8 x 8, or 64 x 1 in an image of one line.
struct HaloShape {
  int block_x, blocks_x, blocks_y;
};

constexpr HaloShape halo_shapes[] = {{8, 1, 1}, {8, 2, 1}, {8, 2, 2}, {8, 1, 3}, {64, 1, 1}, {64, 2, 1}, {64, 3, 1}};

class HaloConfig {
 public:
  HaloConfig(const GemmProblem& gemm, const HaloShape& shape, int tile_n, bool sums_channels, const Target& target)
      : gemm_(gemm),
        shape_(shape),
        sums_channels_(sums_channels),
        pipeline_(gemm, 64 * shape.blocks_x * shape.blocks_y, tile_n, 1),
        tile_x_(shape.block_x * shape.blocks_x),
        tile_y_(64 / shape.block_x * shape.blocks_y),
        patch_x_(gemm.axes[0].input_span(tile_x_)),
        patch_y_(gemm.axes[1].input_span(tile_y_)),
        patch_bytes_(round_up(patch_x_ * patch_y_ * pipeline_.k_bytes, 1024)),
        filter_tiles_(gemm.batches.offset() * ceil_div(gemm.n.offset(), tile_n)),
        blocks_(std::max<int64_t>(target.multiprocessors / filter_tiles_, 1)) {
    gemm_.may_go_backwards = !sums_channels;
    const int64_t room = target.shared_bytes - WgmmaPipeline::barrier_bytes - sum_bytes();
    keeps_weights_ = pipeline_.k_tiles * b_bytes() + 2 * patch_bytes_ <= room;
    if (!keeps_weights_) b_stages_ = std::min((room - 2 * patch_bytes_) / b_bytes(), 64 * 1024 / b_bytes() + 2);
    b_stages_ = std::min<int64_t>(b_stages_, 24);
    a_stages_ = std::min<int64_t>((room - weight_bytes()) / patch_bytes_, 6);
  }

  bool fits() const {
    constexpr int max_box = 256;
    return accumulators() <= 160 && accumulators() + sum_registers() <= 192 &&
           std::max(patch_x_, patch_y_) <= max_box && (keeps_weights_ || b_stages_ >= 4) && filter_tiles_ < 1 << 16;
  }

  std::string name() const {
    return fmt::format("ingot/wgmma_halo_{}x{}x{}{}", tile_y_, tile_x_, pipeline_.tiling.n,
                       sums_channels_ ? "_statistics" : "");
  }

  /// One for each team.
  int parts_of_sums() const { return static_cast<int>(2 * blocks_); }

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
    const bool reallocates_registers = accumulators() + sum_registers() > 64;
    const int64_t sums_at = a_stages_ * patch_bytes_ + weight_bytes(), barriers_at = sums_at + sum_bytes();
    Recipe recipe = {.runs_tail = gemm_.tail && vector == 8};
    TemplateCall call = describe(gemm_, vector, recipe.runs_tail);
    pipeline_.tiling.describe(call);
    call.number("block_x", shape_.block_x).number("blocks_x", shape_.blocks_x).number("blocks_y", shape_.blocks_y);
    call.number("patch_x", patch_x_).number("patch_y", patch_y_).number("patch_bytes", patch_bytes_);
    call.number("a_stages", a_stages_).number("b_stages", b_stages_).number("barriers_at", barriers_at);
    call.flag("keeps_weights", keeps_weights_).flag("reallocates_registers", reallocates_registers);
    call.number("vector", vector).size("tiles", tiles());
    call.flag("sums_channels", sums_channels_);
    if (sums_channels_) {
      call.pointer("sums", DataType::float32, {Address::Of::workspace}).size("images", gemm_.images);
      call.number("parts", parts_of_sums()).number("sums_at", sums_at);
    }
    call.tensor_map("a_map", image_map()).tensor_map("b_map", permuted_filter_map(gemm_, pipeline_, vector));
    call.finish("wgmma_halo.cuh",
                {.entry = "wgmma_halo",
                 .grid = {sums_channels_ ? blocks_ : min(tiles(), blocks_), filter_tiles_, 1},
                 .threads = reallocates_registers ? 384 : 288,
                 .shared_bytes = barriers_at + WgmmaPipeline::barrier_bytes},
                recipe);
    return recipe;
  }

 private:
  int accumulators() const { return pipeline_.tiling.m * pipeline_.tiling.n / 128; }
  int sum_registers() const { return sums_channels_ ? pipeline_.tiling.n / 2 : 0; }
  int64_t sum_bytes() const { return sum_registers() * 128; }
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
    const int overlap = group_bytes == 2 * pixel_bytes ? 1 : 0;
    return {.address = input_address(0),
            .shape = {floor_div(group_bytes, 2), gemm_.batches, x.in - overlap, y.in, gemm_.images * z.in},
            .byte_strides = {group_bytes, pixel_bytes, pixel_bytes * x.in, pixel_bytes * x.in * y.in},
            .box = {pipeline_.k_bytes / 2, 1, patch_x_, patch_y_, 1},
            .swizzle_bytes = pipeline_.k_bytes};
  }

  GemmProblem gemm_;
  HaloShape shape_;
  bool sums_channels_;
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

/// A pixel of 16 bytes would fill half of a `wgmma`'s K. So two taps along x become one, of pixels that overlap.
GemmProblem with_paired_taps(GemmProblem gemm) {
  WindowAxis& x = gemm.axes[0];
  const bool can_pair = gemm.batches == 1 && gemm.channels() * gemm.element_bytes() == 16 && gemm.pixel_bytes() == 16 &&
                        is_multiple(x.window, 2) && x.dilation == 1 && x.pad_begin == 0 && x.pad_end == 0;
  if (!can_pair) return gemm;
  gemm.a.shape[2] = 2 * gemm.channels();
  x.window = floor_div(x.window, 2);
  x.dilation = 2;
  return gemm;
}

std::vector<HaloConfig> fitting_configs(const GemmProblem& given, bool sums_channels, const Target& target) {
  if (!suits_halo(given, target)) return {};
  const GemmProblem gemm = with_paired_taps(given);
  std::vector<HaloConfig> configs;
  for (const HaloShape& shape : halo_shapes) {
    if ((shape.block_x == 64) != (gemm.axes[1].out == 1)) continue;
    for (const int tile_n : {16, 32, 48, 64, 80, 96, 128, 160}) {
      const HaloConfig config(gemm, shape, tile_n, sums_channels, target);
      if (config.fits() && tile_n <= round_up(gemm.n.offset(), gemm.n.offset() > 96 ? 32 : 16))
        configs.push_back(config);
    }
  }
  return configs;
}

}  // namespace

KernelConfigs wgmma_halo_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  KernelConfigs configs;
  for (const HaloConfig& config : fitting_configs(gemm, false, target)) {
    configs.push_back({config.name(), config.cycles(options, target), [config] { return config.recipe(); }});
  }
  return configs;
}

KernelConfigs wgmma_statistics_configs(const Step& joint, const StepOptions& options, const Target& target) {
  const std::span<const Step> parts = parts_of(joint);
  const std::optional<GemmProblem> gemm = as_gemm(parts[0]);
  if (parts.size() != 2 || !gemm || gemm->batches != 1 || !is_half(gemm->out.element)) return {};
  const Step &conv = parts[0], &norm = parts[1];
  KernelConfigs configs;
  for (const HaloConfig& config : fitting_configs(*gemm, true, target)) {
    const ChannelSums sums = {conv.outputs[0], config.parts_of_sums()};
    if (!can_normalize_with(sums, norm, options, target)) continue;
    configs.push_back({config.name(), config.cycles(options, target), [=, &joint, &conv, &norm] {
                         Recipe recipe;
                         append_part(config.recipe(), "conv_", conv, joint, recipe);
                         append_part(normalize_with(sums, norm, options, target), "norm_", norm, joint, recipe);
                         return recipe;
                       }});
  }
  return configs;
}

}  // namespace ingot::cuda
