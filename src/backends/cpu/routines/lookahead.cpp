#include "backends/cpu/routines/lookahead.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/shape.h"

namespace ingot::cpu {
namespace {

constexpr int the_result = -1;
/// What stays in L2 beside a thread's other data.
constexpr int64_t cached_bytes = 640 << 10;

/// From the view's first element to its last, or 0 if most of that is not its own.
int64_t spanned_bytes(const View& view, const Sizes& sizes) {
  const Shape shape = evaluate(view.shape, sizes), strides = evaluate(view.strides, sizes);
  if (strides.back() != 1 || strides[0] < 0 || !std::is_sorted(strides.rbegin(), strides.rend() - 1)) return 0;
  int64_t span = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) span += (shape[axis] - 1) * strides[axis];
  return span <= 2 * element_count(shape) ? span * static_cast<int64_t>(size_of(view.element)) : 0;
}

}  // namespace

bool Lookahead::keeps(int64_t weight_bytes) {
  return weight_bytes <= cached_bytes;
}

Lookahead::Lookahead(const Step& step, const Sizes& sizes, int64_t weight_bytes, int64_t spread)
    : is_active_(keeps(weight_bytes)) {
  const Shape result = evaluate(step.outputs[0].shape, sizes);
  const int64_t rows = element_count(result) / result.back();
  rows_ = static_cast<double>(rows);
  // A window reads lines of x beyond its output's.
  int64_t halo = 0;
  if (const auto* conv = std::get_if<op::Conv>(&step.work)) {
    const int64_t reach = (evaluate(step.inputs[1].shape[1], sizes) - 1) * conv->dilations[0];
    const int64_t lines =
        ceil_div(std::max<int64_t>(reach - evaluate(conv->pads_begin[0], sizes), 0), conv->strides[0]);
    halo = lines * rows / (result[0] * result[1]);
  }
  const auto lead = static_cast<double>(spread);
  streams_[0] = {0, spanned_bytes(step.inputs[0], sizes), lead + static_cast<double>(halo)};
  streams_[1] = {the_result, spanned_bytes(step.outputs[0], sizes), lead};
  if (const Epilogue& epilogue = epilogue_of(step); epilogue.has_residual()) {
    streams_[2] = {epilogue.residual_input(), spanned_bytes(step.inputs[epilogue.residual_input()], sizes), lead};
  }
  is_active_ = is_active_ && streams_[0].bytes + streams_[1].bytes + streams_[2].bytes > cached_bytes;
}

Upcoming Lookahead::during(Stretch stretch, const Operands& operands, std::span<const float> weights) const {
  Upcoming upcoming;
  if (!is_active_ || stretch.is_first) upcoming[1] = std::as_bytes(weights);
  if (!is_active_) return upcoming;
  const double length = static_cast<double>(stretch.end - stretch.begin) / static_cast<double>(stretch.parts);
  const double begin = static_cast<double>(stretch.begin) + length * static_cast<double>(stretch.number);
  for (size_t i = 0; i < streams_.size(); ++i) {
    const auto [operand, bytes, lead] = streams_[i];
    const auto* data =
        static_cast<const std::byte*>(operand == the_result ? operands.outputs[0] : operands.inputs[operand]);
    const auto at = [&](double row) {
      return data + static_cast<int64_t>(std::min(1.0, (row + lead) / rows_) * static_cast<double>(bytes));
    };
    upcoming[2 + i] = {at(begin), at(begin + length)};
  }
  return upcoming;
}

}  // namespace ingot::cpu
