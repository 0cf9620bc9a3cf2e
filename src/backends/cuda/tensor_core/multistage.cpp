// The configurations of kernels/multistage_gemm.cuh, with and without tensor cores.

#include <algorithm>

#include "backends/cuda/tensor_core/gemm_problem.h"

namespace ingot::cuda {
namespace {

struct BlockShape {
  int m, n;
  int row_warps, column_warps;
  const char* suffix = "";  ///< Where another shape has the same tile.

  int warps() const { return row_warps * column_warps; }
};

constexpr BlockShape mma_shapes[] = {
    {128, 256, 2, 4}, {256, 128, 4, 2}, {128, 128, 2, 2}, {128, 128, 2, 4, "_warps8"},
    {128, 64, 4, 1},  {64, 128, 2, 2},  {128, 32, 4, 1},  {64, 64, 2, 2},
    {64, 32, 4, 1},   {32, 64, 2, 2},   {32, 32, 2, 2},
};

constexpr BlockShape simt_shapes[] = {
    {128, 128, 1, 4}, {256, 64, 2, 2}, {128, 64, 2, 2}, {64, 128, 1, 4}, {256, 32, 4, 1},
    {64, 64, 2, 2},   {128, 32, 4, 1}, {32, 64, 2, 2},  {32, 32, 2, 2},
};

/// How an operand is read; see `TileLoader`.
struct OperandAccess {
  int piece = 1;
  bool is_k_major = true;

  OperandAccess(const View& view, int k_axis) : is_k_major(view.shape[k_axis] == 1 || view.strides[k_axis] == 1) {
    while (piece * size_of(view.element) < 16 && is_vectorizable(view, k_axis, 2 * piece)) piece *= 2;
  }
};

class MultistageConfig {
 public:
  MultistageConfig(const GemmProblem& gemm, const BlockShape& shape, int splits, bool uses_mma,
                   const StepOptions& options, const Target& target)
      : gemm_(gemm), shape_(shape), uses_mma_(uses_mma), a_(gemm.a, 2), b_(gemm.b, 1) {
    // `ldmatrix.trans` takes only 16-bit elements.
    b_stays_n_major_ = uses_mma && !b_.is_k_major && gemm.element_bytes() == 2 && is_vectorizable(gemm.b, 2, 8);
    const int64_t k = typical(gemm.k, options);
    const bool is_small = shape.m * shape.n <= 64 * 64;
    k_bytes_ = uses_mma && is_small && k * gemm.element_bytes() > 192 && pieces() <= 4 ? 128 : 64;
    tiling_ = {shape.m, shape.n, k_bytes_ / gemm.element_bytes(), splits};
    k_tiles_ = ceil_div(k, tiling_.k * splits);

    const int64_t b_bytes = b_stays_n_major_ ? tiling_.k * (shape.n * 2 + 16) : shape.n * (k_bytes_ + 16);
    const int64_t stage_bytes = shape.m * (k_bytes_ + 16) + b_bytes;
    // Without `cp.async`, registers hold the one K tile that is in flight. FMA takes long enough to hide two.
    const int64_t useful_stages = target.architecture < 80 ? 2 : uses_mma ? 4 : 3;
    stages_ = std::min({k_tiles_ + 1, target.shared_bytes / stage_bytes, useful_stages});
    const int64_t staging_bytes = shape.warps() * 16 * (shape.n / shape.column_warps + 8) * 4;
    shared_bytes_ = std::max(stages_ * stage_bytes, staging_bytes);
  }

  bool fits(const StepOptions& options, const Target& target) const {
    // Pieces of one or two bytes take a register each.
    const bool has_registers = pieces() <= 4 || (shape_.m + shape_.n) * pieces() <= 512 * shape_.warps();
    return stages_ >= 2 && has_registers && may_split_in_workspace(gemm_, tiling_, options, target);
  }

  std::string name() const { return fmt::format("ingot/{}_{}{}", kernel(), tiling_.name(), shape_.suffix); }

  double cycles(const StepOptions& options, const Target& target) const {
    const double area = shape_.m * shape_.n;
    const double edge = shape_.m + shape_.n;
    const int splits = tiling_.splits;
    const double waves = ceil_div(typical(tiling_.tiles(gemm_), options) * splits, target.multiprocessors);
    const double simt_steps = gemm_.element_bytes() == 2 ? tiling_.k : k_bytes_ / 4.0;
    const double k_tile_cycles =
        (uses_mma_ ? k_bytes_ / 2.0 * (area / 1200 + edge / 32) : simt_steps * (area / 128 + edge / 12)) +
        edge * k_bytes_ * (pieces() - 1) / 256;
    return 3000 + waves * (k_tiles_ * k_tile_cycles + area / 4 + 400) + k_tiles_ * 250 +
           (splits > 1 ? 2500 + 100 * splits + waves * area / 2 : 0);
  }

  Recipe recipe() const {
    TemplateCall call = describe(gemm_, 8);
    call.number("row_warps", shape_.row_warps).number("column_warps", shape_.column_warps).number("stages", stages_);
    call.number("a_piece", a_.piece).flag("a_is_k_major", a_.is_k_major).flag("b_stays_n_major", b_stays_n_major_);
    call.number("b_piece", b_.piece).flag("b_is_k_major", b_.is_k_major);
    const KernelCall launch = {
        .entry = kernel() + "_gemm", .threads = shape_.warps() * 32, .shared_bytes = shared_bytes_};
    const int accumulators = shape_.m * shape_.n / launch.threads;
    return split_k_recipe(gemm_, tiling_, call, launch, accumulators > 64 ? 1 : shape_.warps() > 4 ? 2 : 3);
  }

 private:
  std::string kernel() const { return uses_mma_ ? "mma" : "simt"; }
  /// The most loads that a 16-byte vector takes.
  int pieces() const { return gemm_.vector_elements() / (b_stays_n_major_ ? a_.piece : std::min(a_.piece, b_.piece)); }

  GemmProblem gemm_;
  BlockShape shape_;
  bool uses_mma_;
  OperandAccess a_, b_;
  bool b_stays_n_major_ = false;
  int k_bytes_ = 0;
  GemmTiling tiling_;
  int64_t k_tiles_ = 0;
  int64_t stages_ = 0;
  int64_t shared_bytes_ = 0;
};

KernelConfigs multistage_configs(const GemmProblem& gemm, std::span<const BlockShape> shapes, bool uses_mma,
                                 const StepOptions& options, const Target& target) {
  KernelConfigs configs;
  for (const BlockShape& shape : shapes) {
    for (const int splits : {1, 2, 4, 8, 16}) {
      const MultistageConfig config(gemm, shape, splits, uses_mma, options, target);
      if (config.fits(options, target))
        configs.push_back({config.name(), config.cycles(options, target), [config] { return config.recipe(); }});
    }
  }
  return configs;
}

}  // namespace

KernelConfigs mma_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  return gemm.suits_tensor_cores(target) ? multistage_configs(gemm, mma_shapes, true, options, target)
                                         : KernelConfigs();
}

KernelConfigs simt_configs(const GemmProblem& gemm, const StepOptions& options, const Target& target) {
  return multistage_configs(gemm, simt_shapes, false, options, target);
}

}  // namespace ingot::cuda
