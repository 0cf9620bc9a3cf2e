#include <array>

#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/routines/windows.h"
#include "base/data_type.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_pixels = 4 * tile_rows;

class DepthwiseLaunch final : public Launch {
 public:
  DepthwiseLaunch(const Step& step, std::span<const float> weights, CpuQueue& queue, const Sizes& sizes)
      : weights_(weights),
        type_(step.inputs[0].element),
        result_(ResultMatrices(step, sizes).with_groups_joined()),
        team_(queue.team_for(static_cast<double>(result_.rows()) * static_cast<double>(weights.size()) / 8)),
        blocks_(result_.rows(), most_block_pixels, 1, team_.size()),
        windows_(step, sizes, blocks_) {
    per_thread_.add(windows_.band_elements() * size_of(type_));
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    team_.share_out(blocks_.count(), [&](Share share) {
      result_.epilogue().quantized ? run_share<uint8_t>(operands, share) : run_share<float>(operands, share);
    });
  }

 private:
  template <typename T>
  void run_share(const Operands& operands, Share share) const {
    auto* band = part_at<T>(operands.workspace, share.thread * per_thread_.bytes());
    Windows::Reader<T> reader(windows_, operands.inputs[0], band, blocks_.first_row(share.end));
    std::array<const T*, most_block_pixels> addresses;
    for (int64_t block = share.begin; block < share.end; ++block) {
      const std::span rows(addresses.data(), blocks_.rows_in(block));
      reader.locate(0, blocks_.first_row(block), rows);
      convolve(rows, operands, blocks_.first_row(block));
    }
  }

  void convolve(std::span<const float* const> rows, const Operands& operands, int64_t first_row) const {
    const Destination to = result_.destination(operands).from(first_row, 0);
    tile_loops().depthwise(rows, windows_.taps(), weights_.data(), result_.columns(), to.result);
    vector_loops().finish({to.result.data, to.result.stride}, std::ssize(rows), result_.columns(), to);
  }

  void convolve(std::span<const uint8_t* const> rows, const Operands& operands, int64_t first_row) const {
    int8_loops().depthwise(rows, type_, windows_.taps(), {weights_.data(), result_.columns()}, result_.columns(),
                           result_.quantized_destination(operands).from(first_row, 0));
  }

  std::span<const float> weights_;
  DataType type_;
  ResultMatrices result_;
  Team team_;
  RowBlocks blocks_;
  Windows windows_;
  WorkspaceLayout per_thread_;
};

class DepthwiseRoutine final : public Routine {
 public:
  explicit DepthwiseRoutine(const LoadRequest& request) : step_(request.step) {
    const Shape shape = *static_shape(step_.inputs[1].shape);
    const int64_t channels = shape[0];
    const int64_t taps = element_count(shape) / channels;
    const auto by_channel = [&](int64_t at) {
      return static_cast<float>(load_scalar(step_.inputs[1].element, request.constants[1], at).real());
    };
    weights_by_tap_ = uninitialized_tensor(DataType::float32, {taps, channels});
    auto* by_tap = weights_by_tap_.data<float>();
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t c = 0; c < channels; ++c) by_tap[tap * channels + c] = by_channel(c * taps + tap);
    }
  }

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    const std::span weights(weights_by_tap_.data<float>(), weights_by_tap_.element_count());
    return std::make_unique<DepthwiseLaunch>(step_, weights, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  Tensor weights_by_tap_;
};

}  // namespace

std::unique_ptr<Routine> load_depthwise(const LoadRequest& request) {
  return std::make_unique<DepthwiseRoutine>(request);
}

}  // namespace ingot::cpu
