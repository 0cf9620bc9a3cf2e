#include <algorithm>

#include "backends/cpu/routines/elements.h"
#include "backends/cpu/routines/routines.h"

namespace ingot::cpu {
namespace {

/// A key and a position. Sorting by both keeps ties in order.
using Ranked = std::pair<uint64_t, int64_t>;

/// Orders as the numbers do, with NaN last.
template <typename T>
uint64_t sort_key(T number) {
  constexpr uint64_t sign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(number)) return ~uint64_t{0};
    return number < 0 ? ~std::bit_cast<uint64_t>(number) : std::bit_cast<uint64_t>(number) | sign;
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<uint64_t>(int64_t{number}) ^ sign;
  } else {
    return number;
  }
}

class TopKLaunch final : public Launch {
 public:
  TopKLaunch(const Step& step, CpuQueue& queue, const Sizes& sizes)
      : how_(std::get<op::TopK>(step.work)),
        type_(step.inputs[0].element),
        input_(evaluate(step.inputs[0].shape, sizes), how_.axis),
        output_(evaluate(step.outputs[0].shape, sizes), how_.axis),
        team_(queue.team_for(input_.count > 1 ? 20 * static_cast<double>(input_.count * input_.length) : 0)) {
    ensure(output_.length <= input_.length, "k is at most the length of the axis");
  }

  size_t workspace_bytes() const override { return team_.size() * input_.length * sizeof(Ranked); }

  void run(const Operands& operands) override {
    team_.share_out(input_.count, [&](Share share) {
      Ranked* ranking = static_cast<Ranked*>(operands.workspace) + share.thread * input_.length;
      for (int64_t line = share.begin; line < share.end; ++line) {
        read_keys(operands.inputs[0], line, ranking);
        std::nth_element(ranking, ranking + output_.length - 1, ranking + input_.length);
        std::sort(ranking, ranking + output_.length);
        write_line(operands, line, ranking);
      }
    });
  }

 private:
  void read_keys(const void* input, int64_t line, Ranked* ranking) const {
    const int64_t start = input_.position(line);
    visit_type(type_, [&]<typename T>(T) {
      for (int64_t i = 0; i < input_.length; ++i) {
        const uint64_t key = sort_key(read_number<T>(input, start + i * input_.stride));
        ranking[i] = {how_.largest ? ~key : key, i};
      }
    });
  }

  void write_line(const Operands& operands, int64_t line, const Ranked* ranking) const {
    const size_t bytes = size_of(type_);
    for (int64_t rank = 0; rank < output_.length; ++rank) {
      const int64_t from = input_.position(line, ranking[rank].second);
      const int64_t to = output_.position(line, rank);
      std::memcpy(static_cast<std::byte*>(operands.outputs[0]) + to * bytes,
                  static_cast<const std::byte*>(operands.inputs[0]) + from * bytes, bytes);
      static_cast<int64_t*>(operands.outputs[1])[to] = ranking[rank].second;
    }
  }

  op::TopK how_;
  DataType type_;
  AxisLines input_;
  AxisLines output_;
  Team team_;
};

}  // namespace

std::unique_ptr<Routine> load_top_k(const LoadRequest& request) {
  return std::make_unique<StepRoutine<TopKLaunch>>(request.step);
}

}  // namespace ingot::cpu
