#include <algorithm>

#include "backends/cpu/routines/routines.h"

namespace ingot::cpu {
namespace {

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }

  float intersection_over_union(const Box& other) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    if (std::min(height, width) <= 0) return 0;
    return height * width / (area() + other.area() - height * width);
  }
};

class NmsLaunch final : public Launch {
 public:
  NmsLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : groups_(evaluate(step.outputs[0].shape[0], sizes)),
        boxes_(evaluate(step.outputs[0].shape[1], sizes)),
        team_(queue.team_for(groups_ > 1 ? 50 * static_cast<double>(groups_ * boxes_) : 0)) {}

  size_t workspace_bytes() const override { return team_.size() * boxes_ * sizeof(Box); }

  void run(const Operands& operands) override {
    const auto* corners = static_cast<const float*>(operands.inputs[0]);
    const auto* eligible = static_cast<const uint8_t*>(operands.inputs[1]);
    const float limit = *static_cast<const float*>(operands.inputs[2]);
    const int64_t most = *static_cast<const int64_t*>(operands.inputs[3]);
    team_.share_out(groups_, [&](Share share) {
      Box* kept = static_cast<Box*>(operands.workspace) + share.thread * boxes_;
      for (int64_t group = share.begin; group < share.end; ++group) {
        int64_t count = 0;
        for (int64_t i = group * boxes_; i < (group + 1) * boxes_; ++i) {
          const Box box = {corners[4 * i], corners[4 * i + 1], corners[4 * i + 2], corners[4 * i + 3]};
          const auto overlaps = [&](const Box& other) { return box.intersection_over_union(other) > limit; };
          const bool keep = count < most && eligible[i] != 0 && std::none_of(kept, kept + count, overlaps);
          if (keep) kept[count++] = box;
          static_cast<bool*>(operands.outputs[0])[i] = keep;
        }
      }
    });
  }

 private:
  int64_t groups_;
  int64_t boxes_;
  Team team_;
};

}  // namespace

std::unique_ptr<Routine> load_nms(const LoadRequest& request) {
  return std::make_unique<StepRoutine<NmsLaunch>>(request.step);
}

}  // namespace ingot::cpu
