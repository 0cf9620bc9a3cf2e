// A 3x3 Conv by Winograd's method. A thread transforms a block of patches, and then for each panel of output
// channels runs one GEMM for each position and transforms the results back, so that nothing in between leaves its
// caches. Patches that fail the range check are computed directly.

#include <algorithm>
#include <array>

#include "backends/cpu/routines/lookahead.h"
#include "backends/cpu/routines/panels.h"
#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/winograd/winograd.h"
#include "backends/cpu/simd/winograd.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_patches = 11 * tile_rows;

/// The transformed weights: in each panel, the input channels of one position follow those of another.
MatrixLayout transformed_layout(const Step& step, int side) {
  const Shape weights = *static_shape(step.inputs[1].shape);
  return {.k_size = weights[3] * side * side, .columns = weights[0]};
}

PackedPanels transform_weights(const LoadRequest& request, int side) {
  const Shape shape = *static_shape(request.step.inputs[1].shape);
  const MatrixLayout plain = right_operand(request.step, {});
  return {transformed_layout(request.step, side), [&](int64_t /*batch*/, int64_t panel, float* to) {
            const int64_t per_tap = shape[3] * plain.width_of(panel);
            std::vector<float> taps(9 * per_tap);
            plain.pack(static_cast<const float*>(request.constants[1]), 0, panel, 0, plain.k_size, taps.data());
            winograd_loops().transform_weights(side, {taps.data(), per_tap}, per_tap, {to, per_tap});
          }};
}

/// Each block of patches reads all the weights. Small blocks stay in L2, which pays only if the weights fit there too.
int64_t patches_per_block(const MatrixLayout& weights) {
  return Lookahead::keeps(weights.packed_bytes()) ? 6 * tile_rows : most_block_patches;
}

class WinogradLaunch final : public Launch {
 public:
  WinogradLaunch(const Step& step, const PackedPanels& packed, const WinogradRangeCheck& check, int side,
                 CpuQueue& queue, const Sizes& sizes)
      : packed_(packed),
        check_(check),
        side_(side),
        weights_(transformed_layout(step, side)),
        plain_weights_(right_operand(step, sizes)),
        x_(evaluate(step.inputs[0].shape, sizes)),
        x_strides_(evaluate(step.inputs[0].strides, sizes)),
        y_(evaluate(step.outputs[0].shape, sizes)),
        pads_(evaluate(std::get<op::Conv>(step.work).pads_begin, sizes)),
        result_(step, sizes),
        patches_down_(ceil_div(y_[1], side - 2)),
        patches_across_(ceil_div(y_[2], side - 2)),
        team_(queue.team_for(static_cast<double>(result_.rows()) * static_cast<double>(x_[3] * y_[3]) / 8)),
        blocks_(y_[0] * patches_down_ * patches_across_, {patches_per_block(weights_)}, weights_.panel_count(),
                team_.size()),
        lookahead_(step, sizes, weights_.packed_bytes(), (blocks_.most_rows() * (side - 2) + y_[2]) * (side - 2)),
        zeros_(x_[3]),
        input_stride_(position_stride(blocks_.most_rows() * x_[3])),
        gemm_result_stride_(position_stride(blocks_.most_rows() * tile_loops().panel_width)) {
    per_thread_.add_floats(side * side * input_stride_);
    gemm_results_offset_ = per_thread_.add_floats(side * side * gemm_result_stride_);
    outputs_offset_ = per_thread_.add_floats(side * side * tile_loops().panel_width);
    block_offset_ = per_thread_.add(sizeof(Block));
    taps_offset_ = per_thread_.add_floats(plain_weights_.k_size * tile_loops().panel_width);
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    const int64_t panels = weights_.panel_count();
    team_.share_out(blocks_.count() * panels, [&](Share share) {
      auto* memory = part_at<float>(operands.workspace, share.thread * per_thread_.bytes());
      const Rows<float> inputs = {memory, input_stride_};
      const Rows<float> gemm_results = {part_at<float>(memory, gemm_results_offset_), gemm_result_stride_};
      auto* accumulators = part_at<float>(memory, outputs_offset_);
      Block& block = *part_at<Block>(memory, block_offset_);
      for (int64_t task = share.begin; task < share.end; ++task) {
        const int64_t panel = task % panels;
        if (panel == 0 || (task == share.begin && !share.continues))
          transform_inputs(operands, task / panels, inputs, block);
        if (!block.transformed().empty())
          multiply(operands, inputs, block.transformed().size(), task, task - share.begin < panels && !share.continues,
                   gemm_results);
        transform_outputs(gemm_results, block.transformed(), panel, accumulators, operands);
        if (block.direct().empty()) continue;
        // Packed only now, since a lasting copy would enlarge every model for the sake of rare inputs.
        auto* taps = part_at<float>(memory, taps_offset_);
        plain_weights_.pack(static_cast<const float*>(operands.inputs[1]), 0, panel, 0, plain_weights_.k_size, taps);
        for (const Corner& corner : block.direct()) convolve_directly(operands, corner, taps, panel, accumulators);
      }
    });
  }

 private:
  /// A patch's first output pixel.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  /// The patches of a block: first those that passed the range check, and then the others.
  struct Block {
    std::array<Corner, most_block_patches> corners;
    size_t count = 0;
    size_t passed = 0;

    std::span<const Corner> transformed() const { return std::span(corners).first(passed); }
    std::span<const Corner> direct() const { return std::span(corners).subspan(passed, count - passed); }
  };

  using Pixels = std::array<const float*, most_patch_positions>;

  /// The outputs of a patch that lie within the image.
  int64_t rows_at(const Corner& corner) const { return std::min<int64_t>(side_ - 2, y_[1] - corner.y); }
  int64_t columns_at(const Corner& corner) const { return std::min<int64_t>(side_ - 2, y_[2] - corner.x); }

  Corner corner_of(int64_t patch) const {
    const int64_t band = patch / patches_across_;
    return {band / patches_down_, band % patches_down_ * (side_ - 2), patch % patches_across_ * (side_ - 2)};
  }

  Pixels pixels_at(const Operands& operands, const Corner& corner) const {
    const auto* image = static_cast<const float*>(operands.inputs[0]) + corner.image * x_strides_[0];
    Pixels pixels;
    const float** pixel = pixels.data();
    for (int64_t y = corner.y - pads_[0]; y < corner.y - pads_[0] + side_; ++y) {
      for (int64_t x = corner.x - pads_[1]; x < corner.x - pads_[1] + side_; ++x) {
        const bool is_inside = y >= 0 && y < x_[1] && x >= 0 && x < x_[2];
        *pixel++ = is_inside ? image + y * x_strides_[1] + x * x_strides_[2] : zeros_.data();
      }
    }
    return pixels;
  }

  void transform_inputs(const Operands& operands, int64_t number, Rows<float> inputs, Block& block) const {
    block.count = blocks_.rows_in(number);
    block.passed = 0;
    size_t first_direct = block.count;
    for (int64_t patch = blocks_.first_row(number), end = blocks_.first_row(number + 1); patch < end; ++patch) {
      const Corner corner = corner_of(patch);
      const Pixels pixels = pixels_at(operands, corner);
      winograd_loops().transform_input(side_, pixels.data(), x_[3], inputs.from(0, block.passed * x_[3]));
      const bool passes = check_.passes(side_, pixels.data(), rows_at(corner), columns_at(corner));
      block.corners[passes ? block.passed++ : --first_direct] = corner;
    }
  }

  void multiply(const Operands& operands, Rows<float> inputs, size_t patches, int64_t task, bool is_first,
                Rows<float> gemm_results) const {
    const int64_t panel = task % weights_.panel_count();
    const Lookahead::Stretch stretch = {0, result_.rows(), task, blocks_.count() * weights_.panel_count(), is_first};
    std::array<const float*, most_block_patches> addresses;
    const std::span rows(addresses.data(), patches);
    for (size_t row = 0; row < rows.size(); ++row) rows[row] = inputs.data + row * x_[3];
    const int64_t width = weights_.width_of(panel);
    const int64_t per_position = x_[3] * width;
    const float* weights = packed_.panel(0, panel);
    for (int position = 0; position < side_ * side_; ++position, weights += per_position) {
      const RowSegment channels = {position * inputs.stride, x_[3]};
      tile_loops().multiply({.rows = rows,
                             .segments = {&channels, 1},
                             .panel = weights,
                             .columns = width,
                             .to = {{gemm_results[position], width}},
                             .upcoming = lookahead_.during(stretch.part(position, side_ * side_), operands,
                                                           packed_.from(weights + per_position, per_position))});
    }
  }

  void transform_outputs(Rows<float> gemm_results, std::span<const Corner> corners, int64_t panel, float* accumulators,
                         const Operands& operands) const {
    const int64_t width = weights_.width_of(panel);
    for (size_t patch = 0; patch < corners.size(); ++patch) {
      winograd_loops().transform_output(side_, {gemm_results.data + patch * width, gemm_results.stride}, width,
                                        {accumulators, width});
      finish(operands, corners[patch], panel, {accumulators, width});
    }
  }

  /// `taps` is the panel of the plain weights.
  void convolve_directly(const Operands& operands, const Corner& corner, const float* taps, int64_t panel,
                         float* accumulators) const {
    const Pixels pixels = pixels_at(operands, corner);
    const int64_t width = weights_.width_of(panel);
    const int out_side = side_ - 2;
    const RowSegment channels = {0, x_[3]};
    Pixels addresses;
    const std::span rows(addresses.data(), rows_at(corner) * out_side);
    for (int tap = 0; tap < 9; ++tap) {
      for (int i = 0; i < std::ssize(rows); ++i) {
        rows[i] = pixels[(i / out_side + tap / 3) * side_ + i % out_side + tap % 3];
      }
      tile_loops().multiply({.rows = rows,
                             .segments = {&channels, 1},
                             .panel = taps + tap * x_[3] * width,
                             .columns = width,
                             .to = {{accumulators, width}},
                             .accumulates = tap > 0});
    }
    finish(operands, corner, panel, {accumulators, width});
  }

  /// `accumulators` has a row for each output of the patch.
  void finish(const Operands& operands, const Corner& corner, int64_t panel, Rows<const float> accumulators) const {
    const QuantizedDestination to = result_.quantized_destination(operands).from(0, weights_.first_column(panel));
    const int64_t channels = weights_.columns_in(panel);
    for (int64_t y = 0; y < rows_at(corner); ++y) {
      const int64_t pixel = (corner.image * y_[1] + corner.y + y) * y_[2] + corner.x;
      int8_loops().finish(accumulators.from(y * (side_ - 2), 0), columns_at(corner), channels, to.from(pixel, 0));
    }
  }

  const PackedPanels& packed_;
  const WinogradRangeCheck& check_;
  int side_;
  MatrixLayout weights_;
  MatrixLayout plain_weights_;
  Shape x_;
  Shape x_strides_;
  Shape y_;
  Shape pads_;
  ResultMatrices result_;
  int64_t patches_down_;
  int64_t patches_across_;
  Team team_;
  RowBlocks blocks_;
  Lookahead lookahead_;
  std::vector<float> zeros_;
  int64_t input_stride_;
  int64_t gemm_result_stride_;
  WorkspaceLayout per_thread_;
  size_t gemm_results_offset_ = 0;
  size_t outputs_offset_ = 0;
  size_t block_offset_ = 0;
  size_t taps_offset_ = 0;
};

class WinogradRoutine final : public Routine {
 public:
  WinogradRoutine(const LoadRequest& request, WinogradRangeCheck check, int side)
      : step_(request.step), check_(std::move(check)), side_(side), packed_(transform_weights(request, side)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<WinogradLaunch>(step_, packed_, check_, side_, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  WinogradRangeCheck check_;
  int side_;
  PackedPanels packed_;
};

}  // namespace

bool suits_winograd_2d(const Step& step) {
  return may_use_winograd(step, 2) && std::get<op::Conv>(step.work).dilations == Shape{1, 1} &&
         step.inputs[1].shape[1] == Expr(3) && step.inputs[1].shape[2] == Expr(3);
}

std::unique_ptr<Routine> load_winograd_2d(const LoadRequest& request, int patch_side) {
  return load_with_range_check(request, [&](WinogradRangeCheck check) {
    return std::make_unique<WinogradRoutine>(request, std::move(check), patch_side);
  });
}

}  // namespace ingot::cpu
