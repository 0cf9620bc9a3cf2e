// A float Conv of small groups, read in place. A task is a run of outputs along the last axis of space, short enough
// that its sums wait for the epilogue in L1.

#include "backends/cpu/simd/depthwise.h"

#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "base/data_type.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_run_sums = 3072;

class DepthwiseLaunch final : public Launch {
 public:
  DepthwiseLaunch(const Step& step, const Tensor& weights, CpuQueue& queue, const Sizes& sizes)
      : conv_(std::get<op::Conv>(step.work)),
        x_(evaluate(step.inputs[0].shape, sizes)),
        x_strides_(evaluate(step.inputs[0].strides, sizes)),
        filter_(evaluate(step.inputs[1].shape, sizes)),
        y_(evaluate(step.outputs[0].shape, sizes)),
        pads_(evaluate(conv_.pads_begin, sizes)),
        last_(static_cast<int>(y_.size()) - 2),
        result_(ResultMatrices(step, sizes).with_groups_joined()),
        team_(queue.team_for(static_cast<double>(result_.rows() + 4) * static_cast<double>(weights.element_count()) /
                             10)),
        padded_channels_(weights.shape().back()),
        run_length_(depthwise_tile * std::max<int64_t>(most_run_sums / padded_channels_ / depthwise_tile, 1)),
        window_rows_(weights.shape()[0] / filter_[last_] / filter_.back()),
        run_{.type = step.inputs[0].element,
             .line_length = x_[last_],
             .pixel_stride = x_strides_[last_],
             .taps = filter_[last_],
             .stride = conv_.strides.back(),
             .dilation = conv_.dilations.back(),
             .channels = y_.back(),
             .group_size = static_cast<int>(filter_.back()),
             .weights = weights.data<float>()} {
    per_thread_.add_floats(run_length_ * padded_channels_);
    lines_offset_ = per_thread_.add(window_rows_ * sizeof(void*));
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    const int64_t width = y_[last_], runs_per_line = ceil_div(width, run_length_);
    team_.share_out(result_.rows() / width * runs_per_line, [&](Share share) {
      auto* sums = part_at<float>(operands.workspace, share.thread * per_thread_.bytes());
      const std::span lines(part_at<const void*>(sums, lines_offset_), window_rows_);
      const QuantizedDestination to = result_.quantized_destination(operands);
      DepthwiseRun run = run_;
      run.lines = lines;
      run.sums = {sums, padded_channels_};
      for (int64_t task = share.begin; task < share.end; ++task) {
        const int64_t line = task / runs_per_line, first = task % runs_per_line * run_length_;
        if (first == 0 || task == share.begin) find_lines(operands.inputs[0], line, lines);
        run.start = first * run.stride - pads_.back();
        run.count = std::min(run_length_, width - first);
        depthwise_loops().convolve(run);
        int8_loops().finish({sums, padded_channels_}, run.count, run.channels, to.from(line * width + first, 0));
      }
    });
  }

 private:
  /// The input lines under a line of the output.
  void find_lines(const void* x, int64_t output_line, std::span<const void*> lines) const {
    const auto element_bytes = static_cast<int64_t>(size_of(run_.type));
    for (int64_t row = 0; row < window_rows_; ++row) {
      int64_t offset = 0, place = output_line, tap = row;
      bool is_inside = true;
      for (int axis = last_ - 1; axis > 0; place /= y_[axis], tap /= filter_[axis], --axis) {
        const int64_t at = place % y_[axis] * conv_.strides[axis - 1] +
                           tap % filter_[axis] * conv_.dilations[axis - 1] - pads_[axis - 1];
        is_inside = is_inside && at >= 0 && at < x_[axis];
        offset += at * x_strides_[axis];
      }
      offset += place * x_strides_[0];
      lines[row] = is_inside ? static_cast<const std::byte*>(x) + offset * element_bytes : nullptr;
    }
  }

  op::Conv conv_;
  Shape x_;
  Shape x_strides_;
  Shape filter_;
  Shape y_;
  Shape pads_;
  int last_;  // The last axis of space.
  ResultMatrices result_;
  Team team_;
  int64_t padded_channels_;
  int64_t run_length_;
  int64_t window_rows_;
  DepthwiseRun run_;
  WorkspaceLayout per_thread_;
  size_t lines_offset_ = 0;
};

class DepthwiseRoutine final : public Routine {
 public:
  explicit DepthwiseRoutine(const LoadRequest& request)
      : step_(request.step), weights_(weights_by_tap(request, depthwise_loops().lanes)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    return std::make_unique<DepthwiseLaunch>(step_, weights_, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  Tensor weights_;
};

}  // namespace

Tensor weights_by_tap(const LoadRequest& request, int64_t channel_multiple) {
  const View& weights = request.step.inputs[1];
  const Shape shape = *static_shape(weights.shape);
  const int64_t channels = shape[0], taps = element_count(shape) / channels;
  const int64_t padded = round_up(channels, channel_multiple);
  Tensor by_tap = uninitialized_tensor(DataType::float32, {taps, padded});
  auto* to = by_tap.data<float>();
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t c = 0; c < padded; ++c) {
      *to++ = c < channels
                  ? static_cast<float>(load_scalar(weights.element, request.constants[1], c * taps + tap).real())
                  : 0;
    }
  }
  return by_tap;
}

std::unique_ptr<Routine> load_depthwise(const LoadRequest& request) {
  return std::make_unique<DepthwiseRoutine>(request);
}

}  // namespace ingot::cpu
