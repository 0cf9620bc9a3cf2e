#include "import/array/activations.h"
#include "import/operators.h"
#include "import/window.h"

namespace ingot::frontend {
namespace {

Outputs import_conv(NodeContext& node) {
  const Array x = node.input(0), weights = node.input(1);
  const Window window = read_window(node, spatial_dims(weights), spatial_dims(x));
  return convolve(x, weights, node.optional_input(2), window, node.integer("group", 1));
}

Outputs import_conv_transpose(NodeContext& node) {
  const Array x = node.input(0), weights = node.input_of_rank(1, x.rank());
  const Dims space = spatial_dims(x);
  Window window = read_window(node, spatial_dims(weights));
  const std::string_view auto_pad = node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Shape extra = node.integers("output_padding", Shape(space.size()));
  const Shape wanted = node.integers("output_shape", Shape());
  if (extra.size() != space.size() || (!wanted.empty() && wanted.size() < space.size())) {
    fail_validation("its output's shape and padding must cover {} axes", space.size());
  }
  for (int axis = 0; axis < window.rank(); ++axis) {
    Expr &begin = window.pads_begin[axis], &end = window.pads_end[axis];
    const Expr full = (space[axis] - 1) * window.strides[axis] + window.span(axis) + extra[axis];
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      const Expr total =
          full - (wanted.empty() ? space[axis] * window.strides[axis] : wanted[wanted.size() - space.size() + axis]);
      begin = auto_pad == "SAME_UPPER" ? floor_div(max(total, 0), 2) : ceil_div(max(total, 0), 2);
      end = total - begin;
    }
    node.emitter().require_at_most(1, full - begin - end, "the padding leaves no output");
    end = end - extra[axis];
  }
  return convolve(x, weights, node.optional_input(2), window, node.integer("group", 1), true);
}

Outputs import_causal_conv_with_state(NodeContext& node) {
  const Array x = node.input_of_rank(0, 3), weights = node.input_of_rank(1, 3);
  const auto channels = weights.dim(0).constant();
  if (!channels) fail(Code::unsupported, Remedy{"fix the shape of the weights"}, "the number of channels is dynamic");
  const Expr history = weights.dim(2) - 1;
  const Array padded =
      node.has_input(3)
          ? concat({conformed(node.input(3), with_dim(x.shape(), 2, history), "the state does not fit"), x}, 2)
          : pad(x, 2, history, 0);
  Array y = convolve(padded, weights, node.optional_input(2), {{weights.dim(2)}, {1}, {1}, {0}, {0}}, *channels);
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = activate(y, {Activation::Kind::silu});
  return {y, slice(padded, 2, x.dim(2), history)};
}

Outputs import_col2im(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const Dims kernel = to_dims(node.constant_integers(2)), space = node.sizes(1);
  const Window window = read_window(node, kernel, space);
  const Dims output_sizes = window_output_sizes(emitter, window, space);
  const Array columns = node.input_of_rank(0, 3);
  emitter.require_equal(columns.dim(2), product(output_sizes), "the number of blocks does not fit the image");
  const Array by_tap = split_axis(columns, 1, floor_div(columns.dim(1), product(kernel)));
  emitter.require_equal(by_tap.dim(2), product(kernel), "the columns are not whole blocks");

  // Each pixel sums, over the taps, the block whose tap lands on it.
  const Dims shape = joined(joined({by_tap.dim(0), by_tap.dim(1)}, space), kernel);
  const Position at = identity_position(shape), taps = dims_between(at, 2 + window.rank(), std::ssize(shape));
  Position block;
  std::vector<Expr> guards;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Expr start = at[2 + axis] + window.pads_begin[axis] - taps[axis] * window.dilations[axis];
    block.push_back(floor_div(start, window.strides[axis]));
    guards.insert(guards.end(), {start, -mod(start, window.strides[axis]), output_sizes[axis] - 1 - block.back()});
  }
  const Axes tap_axes = axis_range(2 + window.rank(), std::ssize(shape));
  const Array landed =
      reindex(by_tap, shape, {{at[0], at[1], flatten(taps, kernel), flatten(block, output_sizes)}, guards});
  return squeeze(sum(landed, tap_axes), tap_axes);
}

}  // namespace

Family convolution_operators() {
  static constexpr Operator table[] = {
      {"CausalConvWithState", 27, import_causal_conv_with_state},
      {"Col2Im", 18, import_col2im},
      {"Conv", 1, import_conv},
      {"ConvTranspose", 1, import_conv_transpose},
  };
  return {"Convolution", table};
}

}  // namespace ingot::frontend
