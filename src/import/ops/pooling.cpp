#include "import/operators.h"
#include "import/window.h"

namespace ingot::frontend {
namespace {

/// A window, and its positions over one input.
class Pool {
 public:
  Pool(NodeContext& node, const Array& x)
      : emitter_(node.emitter()),
        space_(spatial_dims(x)),
        window_(read_window(node, to_dims(node.integers("kernel_shape")), space_)),
        output_sizes_(window_output_sizes(emitter_, window_, space_,
                                          node.flag("ceil_mode") && node.text("auto_pad", "") != "VALID")),
        tap_axes_(axis_range(x.rank(), x.rank() + window_.rank())) {}

  /// [N, C, output positions..., taps...].
  Array windows(const Array& x, Scalar fill) const {
    const Dims shape = joined(joined({x.dim(0), x.dim(1)}, output_sizes_), window_.kernel);
    const Position at = identity_position(shape);
    op::Reindex how = {{at[0], at[1]}, {}, fill};
    for (int axis = 0; axis < window_.rank(); ++axis) {
      const Expr from = start(at[2 + axis], axis) + at[tap_axes_[axis]] * window_.dilations[axis];
      how.source.push_back(from);
      how.guards.insert(how.guards.end(), {from, space_[axis] - 1 - from});
    }
    return reindex(x, shape, how);
  }

  Array over_taps(const Array& windows, Reduction reduction) const {
    return squeeze(reduce(windows, reduction, tap_axes_), tap_axes_);
  }

  /// How many taps of each window lie within the input, or within the input and its padding: [output positions...].
  Array tap_counts(bool with_padding) const {
    Expr count = 1;
    for (int axis = 0; axis < window_.rank(); ++axis) {
      const Expr first = start(Expr::index(axis, output_sizes_[axis]), axis);
      const Expr end = with_padding ? space_[axis] + window_.pads_end[axis] : space_[axis];
      const Expr skipped = with_padding ? 0 : max(ceil_div(-first, window_.dilations[axis]), 0);
      count = count * (min(ceil_div(end - first, window_.dilations[axis]), window_.kernel[axis]) - skipped);
    }
    return emitter_.iota(output_sizes_, count);
  }

 private:
  Expr start(const Expr& output_index, int axis) const {
    return output_index * window_.strides[axis] - window_.pads_begin[axis];
  }

  Emitter& emitter_;
  Dims space_;
  Window window_;
  Dims output_sizes_;
  Axes tap_axes_;
};

/// Row-major offsets in `x` as offsets with its spatial axes in column-major order.
Array column_major(const Array& offsets, const Array& x) {
  const Dims strides = dense_strides(x.shape());
  Array result = offsets - offsets % strides[1];
  Expr stride = 1;
  for (int axis = 2; axis < x.rank(); ++axis) {
    result = result + offsets / strides[axis] % x.dim(axis) * stride;
    stride = stride * x.dim(axis);
  }
  return result;
}

Outputs import_max_pool(NodeContext& node) {
  const Array x = node.input(0);
  const Pool pool(node, x);
  const Array windows = pool.windows(x, lowest_of(x.type()));
  const Array largest = pool.over_taps(windows, Reduction::max);
  if (!node.wants_output(1)) return largest;
  const Scalar nowhere = highest_of(DataType::int64);
  const Array offsets = reshape(node.emitter().arange(x.count()), x.shape());
  const Array wins = equal(windows, placed_at(largest, 0, windows.rank())) | is_nan(windows);
  const Array winners = pool.over_taps(where(wins, pool.windows(offsets, nowhere), nowhere), Reduction::min);
  return {largest, node.flag("storage_order") ? column_major(winners, x) : winners};
}

Outputs import_average_pool(NodeContext& node) {
  const Array x = node.input(0);
  const Pool pool(node, x);
  const Array totals = pool.over_taps(pool.windows(x, 0), Reduction::sum);
  return totals / cast(pool.tap_counts(node.flag("count_include_pad")), x.type());
}

double lp_order(NodeContext& node) {
  return node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
}

Array magnitude_to(const Array& x, double power) {
  return apply(Function::pow, {apply(Function::abs, x), power});
}

Outputs import_lp_pool(NodeContext& node) {
  const Pool pool(node, node.input(0));
  const double p = lp_order(node);
  return magnitude_to(pool.over_taps(pool.windows(magnitude_to(node.input(0), p), 0), Reduction::sum), 1 / p);
}

Axes spatial_axes(const Array& x) {
  return axis_range(2, x.rank());
}

Outputs import_global_average_pool(NodeContext& node) {
  return mean(node.input(0), spatial_axes(node.input(0)));
}

Outputs import_global_max_pool(NodeContext& node) {
  return reduce(node.input(0), Reduction::max, spatial_axes(node.input(0)));
}

Outputs import_global_lp_pool(NodeContext& node) {
  const double p = lp_order(node);
  return magnitude_to(sum(magnitude_to(node.input(0), p), spatial_axes(node.input(0))), 1 / p);
}

Outputs import_max_unpool(NodeContext& node) {
  const Array x = node.input(0);
  const Window window = read_window(node, to_dims(node.integers("kernel_shape")), spatial_dims(x));
  Dims shape = x.shape();
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape[2 + axis] = (shape[2 + axis] - 1) * window.strides[axis] + window.kernel[axis] - window.pads_begin[axis] -
                      window.pads_end[axis];
  }
  if (node.has_input(2)) shape = node.sizes(2);
  if (std::ssize(shape) != x.rank()) fail_validation("its output shape must have {} sizes", x.rank());
  const Array zeros = node.emitter().full(x.type(), {product(shape)}, 0);
  return reshape(put_along(zeros, flattened(node.input(1)), flattened(x), 0), shape);
}

}  // namespace

Family pooling_operators() {
  static constexpr Operator table[] = {
      {"AveragePool", 1, in_float32<import_average_pool>},
      {"GlobalAveragePool", 1, import_global_average_pool},
      {"GlobalLpPool", 1, in_float32<import_global_lp_pool>},
      {"GlobalMaxPool", 1, import_global_max_pool},
      {"LpPool", 1, in_float32<import_lp_pool>},
      {"MaxPool", 1, import_max_pool},
      {"MaxUnpool", 9, import_max_unpool, "As in PyTorch and ONNX Runtime, indices address `output_shape`."},
  };
  return {"Pooling", table};
}

}  // namespace ingot::frontend
