#include <array>

#include "backends/cpu/routines/result.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/routines/windows.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_pixels = 4 * tile_rows;

class Int8DepthwiseLaunch final : public Launch {
 public:
  Int8DepthwiseLaunch(const Step& step, std::span<const float> weights, CpuQueue& queue, const Sizes& sizes)
      : weights_(weights),
        type_(step.inputs[0].element),
        result_(ResultMatrices(step, sizes).with_groups_joined()),
        team_(queue.team_for(static_cast<double>(result_.rows()) * static_cast<double>(weights.size()) / 8)),
        blocks_(result_.rows(), {most_block_pixels}, 1, team_.size()),
        windows_(step, sizes, blocks_) {
    per_thread_.add(windows_.band_elements());
  }

  size_t workspace_bytes() const override { return team_.size() * per_thread_.bytes(); }

  void run(const Operands& operands) override {
    team_.share_out(blocks_.count(), [&](Share share) {
      auto* band = part_at<uint8_t>(operands.workspace, share.thread * per_thread_.bytes());
      Windows::Reader<uint8_t> reader(windows_, operands.inputs[0], band, blocks_.first_row(share.end));
      std::array<const uint8_t*, most_block_pixels> addresses;
      for (int64_t block = share.begin; block < share.end; ++block) {
        const std::span rows(addresses.data(), blocks_.rows_in(block));
        reader.locate(0, blocks_.first_row(block), rows);
        int8_loops().depthwise(rows, type_, windows_.taps(), {weights_.data(), result_.columns()}, result_.columns(),
                               result_.quantized_destination(operands).from(blocks_.first_row(block), 0));
      }
    });
  }

 private:
  std::span<const float> weights_;
  DataType type_;
  ResultMatrices result_;
  Team team_;
  RowBlocks blocks_;
  Windows windows_;
  WorkspaceLayout per_thread_;
};

class Int8DepthwiseRoutine final : public Routine {
 public:
  explicit Int8DepthwiseRoutine(const LoadRequest& request)
      : step_(request.step), weights_by_tap_(weights_by_tap(request, 1)) {}

  std::unique_ptr<Launch> prepare(Queue& queue, const Sizes& sizes) const override {
    const std::span weights(weights_by_tap_.data<float>(), weights_by_tap_.element_count());
    return std::make_unique<Int8DepthwiseLaunch>(step_, weights, CpuQueue::of(queue), sizes);
  }

 private:
  Step step_;
  Tensor weights_by_tap_;
};

}  // namespace

std::unique_ptr<Routine> load_int8_depthwise(const LoadRequest& request) {
  return std::make_unique<Int8DepthwiseRoutine>(request);
}

}  // namespace ingot::cpu
