// A Conv along one axis by Winograd's method. Its taps are taken in groups of four, and each group gives a patch of
// four outputs from seven multiplications. A group reads the samples that the one before it reads for the next patch,
// so the samples are transformed once, and each position's GEMM sums over the groups. With dilation, the outputs form
// that many interleaved *phases*, each of which is an undilated Conv.

#include <algorithm>
#include <array>
#include <bit>

#include "backends/cpu/routines/lookahead.h"
#include "backends/cpu/routines/panels.h"
#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/winograd/winograd.h"
#include "backends/cpu/simd/winograd.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_taps = 32;
constexpr int64_t most_run_patches = 11 * tile_rows;
constexpr int64_t most_run_samples = line_outputs * most_run_patches + most_taps + line_outputs;
/// The patches whose outputs wait in L1 for the epilogue.
constexpr int64_t finished_together = 6;

/// The groups of taps that a position multiplies. The last position stands for a group's last tap, if it has one.
int64_t groups_at(int position, int64_t taps) {
  return position + 1 < line_positions ? ceil_div(taps, line_outputs) : taps / line_outputs;
}

/// In each panel: [position][group][input channel].
MatrixLayout line_layout(const Step& step) {
  const Shape weights = *static_shape(step.inputs[1].shape);
  return {.k_size = winograd_1d_multiplications(weights[1]) * weights[2], .columns = weights[0]};
}

PackedPanels transform_taps(const LoadRequest& request) {
  const Shape shape = *static_shape(request.step.inputs[1].shape);
  const MatrixLayout plain = right_operand(request.step, {});
  return {line_layout(request.step), [&](int64_t /*batch*/, int64_t panel, float* to) {
            const int64_t per_tap = shape[2] * plain.width_of(panel), groups = groups_at(0, shape[1]);
            std::vector<float> taps(groups * line_outputs * per_tap), points(line_positions * per_tap);
            plain.pack(static_cast<const float*>(request.constants[1]), 0, panel, 0, plain.k_size, taps.data());
            for (int64_t group = 0; group < groups; ++group) {
              winograd_loops().transform_line_taps({&taps[group * line_outputs * per_tap], per_tap}, per_tap,
                                                   {points.data(), per_tap});
              for (int position = 0; position < line_positions && group < groups_at(position, shape[1]); ++position) {
                std::copy_n(&points[position * per_tap], per_tap, to + (position * groups + group) * per_tap);
              }
            }
          }};
}

class Winograd1dLaunch final : public Launch {
 public:
  Winograd1dLaunch(const Step& step, const PackedPanels& packed, const WinogradRangeCheck& check, CpuQueue& queue,
                   const Sizes& sizes)
      : packed_(packed),
        check_(check),
        weights_(line_layout(step)),
        plain_weights_(right_operand(step, sizes)),
        x_(evaluate(step.inputs[0].shape, sizes)),
        x_strides_(evaluate(step.inputs[0].strides, sizes)),
        length_(evaluate(step.outputs[0].shape[1], sizes)),
        taps_(evaluate(step.inputs[1].shape[1], sizes)),
        dilation_(std::get<op::Conv>(step.work).dilations[0]),
        phases_(std::min(dilation_, length_)),
        pad_(evaluate(std::get<op::Conv>(step.work).pads_begin[0], sizes)),
        result_(step, sizes),
        team_(queue.team_for(static_cast<double>(result_.rows()) *
                             static_cast<double>(weights_.k_size * weights_.columns) / 100)),
        blocks_(ceil_div(ceil_div(length_, dilation_), line_outputs), {most_run_patches},
                x_[0] * phases_ * weights_.panel_count(), team_.size()),
        lookahead_(step, sizes, weights_.packed_bytes(), blocks_.most_rows() * line_outputs * dilation_),
        zeros_(x_[2]),
        input_stride_(position_stride((blocks_.most_rows() + groups_at(0, taps_)) * x_[2])),
        gemm_result_stride_(position_stride(blocks_.most_rows() * tile_loops().panel_width)) {
    per_thread_.add_floats(line_positions * input_stride_);
    gemm_results_offset_ = per_thread_.add_floats(line_positions * gemm_result_stride_);
    outputs_offset_ = per_thread_.add_floats(finished_together * line_outputs * tile_loops().panel_width);
    run_offset_ = per_thread_.add(sizeof(Run));
    taps_offset_ = per_thread_.add_floats(plain_weights_.k_size * tile_loops().panel_width);
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    const int64_t panels = weights_.panel_count();
    team_.share_out(x_[0] * blocks_.count() * phases_ * panels, [&](Share share) {
      auto* memory = part_at<float>(operands.workspace, share.thread * per_thread_.bytes());
      Run& run = *part_at<Run>(memory, run_offset_);
      for (int64_t task = share.begin; task < share.end; ++task) {
        const int64_t panel = task % panels;
        if (panel == 0 || (task == share.begin && !share.continues)) {
          locate(static_cast<const float*>(operands.inputs[0]), task / panels, run);
          winograd_loops().transform_line_inputs(run.samples.data(), run.patches + groups_at(0, taps_) - 1, x_[2],
                                                 {memory, input_stride_});
          check(run);
        }
        if (run.outputs == 0) continue;  // A later phase may be a sample shorter.
        multiply(operands, run, panel, memory);
        finish(operands, run, panel, memory);
      }
    });
  }

 private:
  /// Neighbouring patches of one phase.
  struct Run {
    int64_t first_row;  ///< Of the result.
    Lookahead::Stretch stretch;
    int64_t outputs;
    int64_t patches;
    std::array<const float*, most_run_samples> samples;
    // The samples that are not padding.
    int64_t inside_begin;
    int64_t inside_end;
    std::array<bool, most_run_patches> passes;
  };

  /// The samples that reach one patch.
  int64_t reach() const { return line_outputs * (groups_at(0, taps_) + 1) - 1; }
  int64_t samples_in(const Run& run) const { return line_outputs * (run.patches + groups_at(0, taps_)); }

  void locate(const float* x, int64_t number, Run& run) const {
    const int64_t block = number / phases_ % blocks_.count(), image = number / phases_ / blocks_.count();
    const int64_t first = number % phases_ + blocks_.first_row(block) * line_outputs * dilation_;
    run.first_row = image * length_ + first;
    const int64_t block_row = run.first_row - number % phases_;
    run.stretch = {block_row, block_row + blocks_.rows_in(block) * line_outputs * dilation_, number % phases_, phases_};
    run.outputs =
        std::min(blocks_.rows_in(block) * line_outputs, ceil_div(std::max<int64_t>(length_ - first, 0), dilation_));
    run.patches = ceil_div(run.outputs, line_outputs);
    run.inside_begin = run.inside_end = 0;
    for (int64_t i = 0, at = first - pad_; i < samples_in(run); ++i, at += dilation_) {
      if (at < 0) run.inside_begin = i + 1;
      if (at < x_[1]) run.inside_end = i + 1;
      run.samples[i] = at >= 0 && at < x_[1] ? x + image * x_strides_[0] + at * x_strides_[1] : zeros_.data();
    }
  }

  void check(Run& run) const {
    using Weighting = WinogradRangeCheck::Weighting;
    std::array<std::array<int32_t, most_run_samples>, 3> amax_by_weighting;
    std::array<bool, 3> is_measured = {};
    for (int64_t patch = 0; patch < run.patches; ++patch) {
      const int64_t first = patch * line_outputs, last = std::min(first + line_outputs, run.outputs) - 1;
      const int64_t begin = std::max(first, run.inside_begin), end = std::min(first + reach(), run.inside_end);
      // Pairs of samples stand for the windows that hold them. Unlike the windows, they share no one sample.
      const auto measure = [&](Weighting weighting) {
        int32_t* const amax = amax_by_weighting[static_cast<int>(weighting)].data();
        if (!std::exchange(is_measured[static_cast<int>(weighting)], true)) {
          check_.measure(weighting, std::span(run.samples).first(samples_in(run)), amax);
        }
        int32_t highest = 0, lowest = std::numeric_limits<int32_t>::max();
        for (int64_t i = begin + 1; i < end; ++i) {
          highest = std::max({highest, amax[i - 1], amax[i]});
          lowest = std::min(lowest, std::max(amax[i - 1], amax[i]));
        }
        return PatchRange{std::bit_cast<float>(highest), std::bit_cast<float>(lowest)};
      };
      const bool each_window_has_a_pair = first + taps_ - begin >= 2 && end - std::max(last, begin) >= 2;
      run.passes[patch] = each_window_has_a_pair && check_.passes(measure);
    }
  }

  Rows<float> gemm_results(float* memory) const {
    return {part_at<float>(memory, gemm_results_offset_), gemm_result_stride_};
  }

  /// Takes the patches that passed.
  void multiply(const Operands& operands, const Run& run, int64_t panel, float* memory) const {
    std::array<const float*, most_run_patches> addresses;
    size_t count = 0;
    for (int64_t patch = 0; patch < run.patches; ++patch) {
      if (run.passes[patch]) addresses[count++] = memory + patch * x_[2];
    }
    const int64_t width = weights_.width_of(panel);
    const Lookahead::Stretch stretch = run.stretch.part(panel, weights_.panel_count());
    const float* weights = packed_.panel(0, panel);
    for (int position = 0; position < line_positions && count > 0; ++position) {
      const RowSegment groups = {position * input_stride_, groups_at(position, taps_) * x_[2]};
      const float* const next = weights + groups.length * width;
      tile_loops().multiply({.rows = std::span(addresses).first(count),
                             .segments = {&groups, 1},
                             .panel = weights,
                             .columns = width,
                             .to = {{gemm_results(memory)[position], width}},
                             .upcoming = lookahead_.during(stretch.part(position, line_positions - 1), operands,
                                                           packed_.from(next, groups_at(0, taps_) * x_[2] * width))});
      weights = next;
    }
  }

  void finish(const Operands& operands, const Run& run, int64_t panel, float* memory) const {
    const int64_t width = weights_.width_of(panel);
    const Rows<float> outputs = {part_at<float>(memory, outputs_offset_), width};
    auto* const taps = part_at<float>(memory, taps_offset_);
    if (std::count(run.passes.begin(), run.passes.begin() + run.patches, false) > 0) {
      plain_weights_.pack(static_cast<const float*>(operands.inputs[1]), 0, panel, 0, plain_weights_.k_size, taps);
    }
    QuantizedDestination to = result_.quantized_destination(operands).from(run.first_row, weights_.first_column(panel));
    to.result.stride *= dilation_;
    to.residual.stride *= dilation_;

    Rows<const float> products = {gemm_results(memory).data, gemm_result_stride_};
    for (int64_t first = 0; first < run.outputs; first += finished_together * line_outputs) {
      const int64_t count = std::min(finished_together * line_outputs, run.outputs - first);
      for (int64_t row = 0; row < count; row += line_outputs) {
        if (run.passes[(first + row) / line_outputs]) {
          winograd_loops().transform_line_output(products, width, outputs.from(row, 0));
          products.data += width;
        } else {
          convolve_directly(&run.samples[first + row], taps, outputs.from(row, 0));
        }
      }
      int8_loops().finish({outputs.data, width}, count, weights_.columns_in(panel), to.from(first, 0));
    }
  }

  void convolve_directly(const float* const* samples, const float* taps, Rows<float> outputs) const {
    const RowSegment channels = {0, x_[2]};
    for (int64_t tap = 0; tap < taps_; ++tap) {
      tile_loops().multiply({.rows = {samples + tap, line_outputs},
                             .segments = {&channels, 1},
                             .panel = taps + tap * x_[2] * outputs.stride,
                             .columns = outputs.stride,
                             .to = {outputs},
                             .accumulates = tap > 0});
    }
  }

  const PackedPanels& packed_;
  const WinogradRangeCheck& check_;
  MatrixLayout weights_;
  MatrixLayout plain_weights_;
  Shape x_;
  Shape x_strides_;
  int64_t length_;
  int64_t taps_;
  int64_t dilation_;
  int64_t phases_;
  int64_t pad_;
  ResultMatrices result_;
  Team team_;
  RowBlocks blocks_;
  Lookahead lookahead_;
  std::vector<float> zeros_;
  int64_t input_stride_;
  int64_t gemm_result_stride_;
  WorkspaceLayout per_thread_;
  size_t gemm_results_offset_ = 0;
  size_t outputs_offset_ = 0;
  size_t run_offset_ = 0;
  size_t taps_offset_ = 0;
};

class Winograd1dRoutine final : public Routine {
 public:
  Winograd1dRoutine(const LoadRequest& request, WinogradRangeCheck check)
      : step_(request.step), check_(std::move(check)), packed_(transform_taps(request)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<Winograd1dLaunch>(step_, packed_, check_, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  WinogradRangeCheck check_;
  PackedPanels packed_;
};

}  // namespace

int64_t winograd_1d_multiplications(int64_t taps) {
  return (line_positions - 1) * groups_at(0, taps) + groups_at(line_positions - 1, taps);
}

bool suits_winograd_1d(const Step& step) {
  if (!may_use_winograd(step, 1)) return false;
  const int64_t taps = *step.inputs[1].shape[1].constant();
  return taps >= 3 && taps <= most_taps;
}

std::unique_ptr<Routine> load_winograd_1d(const LoadRequest& request) {
  return load_with_range_check(request, [&](WinogradRangeCheck check) {
    return std::make_unique<Winograd1dRoutine>(request, std::move(check));
  });
}

}  // namespace ingot::cpu
