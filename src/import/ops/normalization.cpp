#include "import/operators.h"

namespace ingot::frontend {
namespace {

Array per_channel(const Array& values, const Array& x) {
  return placed_at(cast(values, x.type()), 1, x.rank());
}

Outputs import_batch_normalization(NodeContext& node) {
  const Array x = node.input(0);
  // The statistics are combined in float32 at least, and folded into one factor and one shift.
  const Array promoted_x = promoted(x);
  const auto parameter = [&](size_t position) { return per_channel(node.input(position), promoted_x); };
  node.emitter().require_equal(x.dim(1), node.input(1).dim(0), "it needs one scale a channel");
  Array center = parameter(3), variance = parameter(4);
  Items running_statistics;
  // Before opset 14, a node asks for training mode by naming the further outputs.
  const bool has_old_outputs = node.opset() < 14 && node.wants_output(1) && !node.flag("is_test");
  if (node.flag("training_mode") || has_old_outputs) {
    if (!node.flag("spatial", true))
      fail(Code::unsupported, Remedy{"export it in inference mode"}, "it trains with spatial = 0");
    Axes axes = axis_range(1, x.rank());
    axes[0] = 0;
    center = mean(promoted_x, axes);
    variance = mean((promoted_x - center) * (promoted_x - center), axes);
    const double momentum = node.real("momentum", 0.9F);
    for (const auto& [position, current] : {std::pair(3, center), std::pair(4, variance)}) {
      const Array updated = parameter(position) * momentum + current * (1 - momentum);
      running_statistics.emplace_back(cast(flattened(updated), node.input(position).type()));
    }
  }
  const Array factor = parameter(1) / apply(Function::sqrt, variance + node.real("epsilon", 1e-5F));
  const Array y = x * cast(factor, x.type()) + cast(parameter(2) - center * factor, x.type());
  if (has_old_outputs) {
    for (const Array& saved : {center, apply(Function::rsqrt, variance + node.real("epsilon", 1e-5F))}) {
      running_statistics.emplace_back(cast(flattened(saved), x.type()));
    }
  }
  running_statistics.insert(running_statistics.begin(), y);
  return running_statistics;
}

Outputs import_instance_normalization(NodeContext& node) {
  const Array x = node.input(0);
  const Array unit = normalize(x, {axis_range(2, x.rank()), node.real("epsilon", 1e-5F)});
  const Array y = unit * per_channel(node.input(1), x) + per_channel(node.input(2), x);
  return conformed(y, x.shape(), "it needs one scale and one bias per channel");
}

Outputs import_group_normalization(NodeContext& node) {
  const Array x = node.input(0);
  const Array groups = split_axis(x, 1, node.integer("num_groups"));
  const Array unit = normalize(groups, {axis_range(2, groups.rank()), node.real("epsilon", 1e-5F)});
  const auto affine = [&](const Array& y) { return y * per_channel(node.input(1), y) + per_channel(node.input(2), y); };
  // Before opset 21 the scale and the bias are by group.
  return node.opset() < 21 ? merge_axes(affine(unit), 1) : affine(merge_axes(unit, 1));
}

Outputs import_layer_normalization(NodeContext& node) {
  const Array x = node.input(0);
  const Axes axes = axis_range(node.axis(x.rank(), -1), x.rank());
  const float epsilon = node.real("epsilon", 1e-5F);
  Array y = normalize(x, {axes, epsilon}) * broadcast_to(node.input(1), x.shape());
  if (node.has_input(2)) y = y + broadcast_to(node.input(2), x.shape());
  if (node.output_count() == 1) return y;
  const DataType stash = node.data_type("stash_type", DataType::float32);
  const Array center = mean(promoted(x), axes), deviation = promoted(x) - center;
  return {y, cast(center, stash), cast(apply(Function::rsqrt, mean(deviation * deviation, axes) + epsilon), stash)};
}

Outputs import_rms_normalization(NodeContext& node) {
  const Array x = node.input(0), scale = node.input(1);
  const Array unit = normalize(x, {axis_range(node.axis(x.rank(), -1), x.rank()), node.real("epsilon", 1e-5F), false});
  return cast(unit, scale.type()) * broadcast_to(scale, x.shape());
}

Outputs import_mean_variance_normalization(NodeContext& node) {
  const Array x = node.input(0);
  const Shape preset = node.flag("across_channels") ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  const Axes axes = normalize_axes(node.integers("axes", preset), x.rank());
  const Array deviation = x - mean(x, axes);
  if (!node.flag("normalize_variance", true)) return deviation;
  return deviation / (apply(Function::sqrt, mean(deviation * deviation, axes)) + 1e-9);
}

Outputs import_lp_normalization(NodeContext& node) {
  const Array x = node.input(0);
  const Axes axes = {node.axis(x.rank(), -1)};
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail_validation("p must be 1 or 2, not {}", p);
  const Array norm = p == 1 ? sum(apply(Function::abs, x), axes) : apply(Function::sqrt, sum(x * x, axes));
  return where(equal(norm, 0), 0, x / norm);
}

Outputs import_lrn(NodeContext& node) {
  const Array x = node.input(0);
  const int64_t size = node.integer("size");
  if (size < 1) fail_validation("its size must be positive");
  const Dims shape = joined(x.shape(), {size});
  Position source = identity_position(x.shape());
  const Expr channel = Expr::index(1, x.dim(1)) + Expr::index(x.rank(), size) - (size - 1) / 2;
  source[1] = channel;
  const Array neighbours = reindex(x, shape, {source, {channel, x.dim(1) - 1 - channel}});
  const Array energy = pick(mean(neighbours * neighbours, {x.rank()}), -1, 0);
  return x /
         apply(Function::pow, {energy * node.real("alpha", 1e-4F) + node.real("bias", 1), node.real("beta", 0.75F)});
}

}  // namespace

Family normalization_operators() {
  static constexpr Operator table[] = {
      {"BatchNormalization", 1, import_batch_normalization,
       "The fifth output is the inverse standard deviation, as in ONNX Runtime."},
      {"GroupNormalization", 18, import_group_normalization},
      {"InstanceNormalization", 1, import_instance_normalization},
      {"LRN", 1, in_float32<import_lrn>},
      {"LayerNormalization", 1, import_layer_normalization, "Standard from opset 17; ONNX Runtime writes it in any."},
      {"LpNormalization", 1, in_float32<import_lp_normalization>},
      {"MeanVarianceNormalization", 1, in_float32<import_mean_variance_normalization>},
      {"RMSNormalization", 23, import_rms_normalization},
  };
  return {"Normalization", table};
}

}  // namespace ingot::frontend
