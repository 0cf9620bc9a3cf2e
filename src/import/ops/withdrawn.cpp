// ONNX's experimental operators, which it withdrew in opset 10. Each has the meaning that ONNX Runtime keeps.

#include "import/array/activations.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_affine(NodeContext& node) {
  return node.input(0) * node.real("alpha", 1) + node.real("beta", 0);
}

Outputs import_crop(NodeContext& node) {
  Array x = node.input_of_rank(0, 4);
  const Shape border = node.integers("border"), size = node.integers("scale", Shape());
  if (border.size() != 4 || std::ranges::min(border) < 0 || std::ranges::max(border) > any_size.max) {
    fail_validation("its border must hold 4 sizes: left, top, right and bottom");
  }
  if (!size.empty() && size.size() != 2) fail_validation("its scale must hold a height and a width");
  for (int axis = 0; axis < 2; ++axis) {
    const Expr rest = x.dim(2 + axis) - border[1 - axis];
    const Expr count = size.empty() ? rest - border[3 - axis] : size[axis];
    node.emitter().require_at_most(0, count, "the crop has a negative size");
    node.emitter().require_at_most(count, rest, "the crop reaches past the image");
    x = slice(x, 2 + axis, border[1 - axis], count);
  }
  return x;
}

Outputs import_dynamic_slice(NodeContext& node) {
  Array x = node.input(0);
  const Dims starts = node.sizes(1, SizeKind::offset), ends = node.sizes(2, SizeKind::offset);
  const Axes axes = node.has_input(3) ? normalize_axes(node.constant_integers(3), x.rank())
                                      : axis_range(0, std::min<int>(std::ssize(starts), x.rank()));
  if (starts.size() != axes.size() || ends.size() != axes.size())
    fail_validation("starts, ends and axes differ in length");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr extent = x.dim(axes[i]);
    const auto inside = [&](const Expr& given) {
      const Expr bound = min(max(given, -any_size.max), any_size.max);
      return min(max(bound + is_less(bound, 0) * extent, 0), extent);
    };
    x = slice(x, axes[i], inside(starts[i]), max(inside(ends[i]) - inside(starts[i]), 0));
  }
  return x;
}

Outputs import_image_scaler(NodeContext& node) {
  const Array x = node.input_of_rank(0, 4), scaled = x * node.real("scale", 1);
  const std::vector<float> bias = node.reals("bias", std::vector<float>());
  if (bias.empty()) return scaled;
  Tensor shifts(DataType::float32, {std::ssize(bias)});
  std::ranges::copy(bias, shifts.data<float>());
  node.emitter().require_equal(x.dim(1), std::ssize(bias), "it needs one bias a channel");
  return scaled + placed_at(cast(node.emitter().constant(shifts), x.type()), 1, 4);
}

Outputs import_parametric_softplus(NodeContext& node) {
  return softplus(node.input(0) * node.real("beta")) * node.real("alpha");
}

Outputs import_scale(NodeContext& node) {
  return node.input(0) * node.real("scale", 1);
}

Outputs import_scaled_tanh(NodeContext& node) {
  return apply(Function::tanh, node.input(0) * node.real("beta")) * node.real("alpha");
}

}  // namespace

Family withdrawn_operators() {
  static constexpr Operator table[] = {
      {"Affine", 1, in_float32<import_affine>, "", 9},
      {"Crop", 1, import_crop, "", 9},
      {"DynamicSlice", 1, import_dynamic_slice, "", 9},
      {"ImageScaler", 1, in_float32<import_image_scaler>, "", 9},
      {"ParametricSoftplus", 1, in_float32<import_parametric_softplus>, "", 9},
      {"Scale", 1, import_scale, "", 9},
      {"ScaledTanh", 1, in_float32<import_scaled_tanh>, "", 9},
  };
  return {"Withdrawn from ONNX", table};
}

}  // namespace ingot::frontend
