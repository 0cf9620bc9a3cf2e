#include "import/window.h"

#include <algorithm>

#include "base/text.h"

namespace ingot::frontend {
namespace {

Shape positive_by_axis(const NodeContext& node, const std::string& name, size_t rank) {
  Shape values = node.integers(name, Shape());
  if (values.empty()) values.assign(rank, 1);
  if (values.size() != rank || std::ranges::min(values) < 1 || std::ranges::max(values) > any_size.max) {
    fail_validation("the attribute {} must hold {} positive numbers", quote(name), rank);
  }
  return values;
}

}  // namespace

Dims spatial_dims(const Array& x) {
  if (x.rank() < 3) fail_validation("{} lacks a batch, a channel or a spatial axis", shape_text(x.shape()));
  return dims_between(x.shape(), 2, x.rank());
}

Window read_window(const NodeContext& node, Dims kernel) {
  const size_t rank = kernel.size();
  if (rank == 0) fail_validation("its window has no axes");
  for (const Expr& size : kernel) node.emitter().require_at_most(1, size, "its window is empty");
  Dims pads = to_dims(node.integers("pads", Shape()));
  if (pads.empty()) pads.resize(2 * rank);
  if (pads.size() != 2 * rank) fail_validation("the attribute \"pads\" must hold {} numbers", 2 * rank);
  return {std::move(kernel), positive_by_axis(node, "strides", rank), positive_by_axis(node, "dilations", rank),
          dims_between(pads, 0, rank), dims_between(pads, rank, 2 * rank)};
}

Window read_window(const NodeContext& node, Dims kernel, const Dims& space) {
  if (kernel.size() != space.size())
    fail_validation("its window has {} axes, and its input {}", kernel.size(), space.size());
  Window window = read_window(node, std::move(kernel));
  const std::string_view auto_pad = node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (int axis = 0; auto_pad != "NOTSET" && axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Expr reach = (ceil_div(space[axis], stride) - 1) * stride + window.span(axis);
    const Expr total = auto_pad == "VALID" ? 0 : max(reach - space[axis], 0);
    window.pads_begin[axis] = auto_pad == "SAME_LOWER" ? ceil_div(total, 2) : floor_div(total, 2);
    window.pads_end[axis] = total - window.pads_begin[axis];
  }
  return window;
}

Dims window_output_sizes(Emitter& emitter, const Window& window, const Dims& space, bool ceil_mode) {
  Dims output_sizes;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t stride = window.strides[axis];
    const Expr up_to_end = window.pads_begin[axis] + space[axis];
    const Expr slack = up_to_end + window.pads_end[axis] - window.span(axis);
    // Rounding up adds no window that would start past the input.
    output_sizes.push_back(ceil_mode ? min(ceil_div(slack, stride) + 1, ceil_div(up_to_end, stride))
                                     : floor_div(slack, stride) + 1);
    emitter.require_at_most(1, output_sizes.back(), "the input is too small for the window to fit once");
  }
  return output_sizes;
}

Array convolve(const Array& x, const Array& weights, const Array& bias, const Window& window, int64_t groups,
               bool transposed) {
  Emitter& emitter = x.emitter();
  if (groups < 1) fail_validation("it has {} groups", groups);

  // A transposed convolution's weights come as [C, O / groups, window...].
  const Array by_output = transposed ? merge_axes(move_axis(split_axis(weights, 0, groups), 2, 1), 0) : weights;
  const Array image =
      conformed(x, with_dim(x.shape(), 1, by_output.dim(1) * groups), "the weights are for another number of channels");
  const op::Conv how = {window.strides, window.dilations, window.pads_begin, window.pads_end, groups, transposed};
  Array y =
      emitter.wrap(emitter.builder().conv({move_axis(image, 1, -1).value(), move_axis(by_output, 1, -1).value()}, how));
  if (bias) y = y + conformed(bias, {y.dim(-1)}, "it needs one bias an output channel");
  return move_axis(y, -1, 1);
}

}  // namespace ingot::frontend
