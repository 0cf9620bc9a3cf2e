#include <array>

#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/routines/windows.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

class DepthwiseLaunch final : public Launch {
 public:
  DepthwiseLaunch(const Step& step, std::span<const float> weights, CpuQueue& queue, const Sizes& sizes)
      : weights_(weights),
        windows_(step, sizes),
        result_(step, sizes),
        threads_(queue.threads_for(static_cast<double>(result_.rows()) * static_cast<double>(weights.size()) / 8)) {}

  size_t workspace_bytes() const override { return windows_.copy_bytes(); }

  void run(const Operands& operands) override {
    const float* source = windows_.source(operands.inputs[0], operands.workspace, threads_);
    const int64_t channels = result_.batches();
    share_out(result_.rows(), threads_, [&](Share share) {
      std::array<const float*, 2 * tile_rows> addresses;
      for (int64_t first = share.begin; first < share.end; first += addresses.size()) {
        const std::span rows(addresses.data(), std::min<size_t>(addresses.size(), share.end - first));
        windows_.locate(source, 0, first, rows);
        const Destination to = result_.destination(operands).from(first, 0);
        tile_loops().depthwise(rows, windows_.taps(), weights_.data(), channels, to.result);
        vector_loops().finish({to.result.data, to.result.stride}, std::ssize(rows), channels, to);
      }
    });
  }

 private:
  std::span<const float> weights_;
  Windows windows_;
  ResultMatrices result_;
  int threads_;
};

class DepthwiseRoutine final : public Routine {
 public:
  explicit DepthwiseRoutine(const LoadRequest& request) : step_(request.step) {
    const Shape shape = *static_shape(step_.inputs[1].shape);
    const int64_t channels = shape[0];
    const int64_t taps = element_count(shape) / channels;
    const auto* by_channel = static_cast<const float*>(request.constants[1]);
    weights_by_tap_ = uninitialized_tensor(DataType::float32, {taps, channels});
    auto* by_tap = weights_by_tap_.data<float>();
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t c = 0; c < channels; ++c) by_tap[tap * channels + c] = by_channel[c * taps + tap];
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
