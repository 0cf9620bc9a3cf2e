// Softmax, normalisations and attention.

#include <algorithm>
#include <limits>

#include "compat/core/layers/layers.h"

namespace ingot::compat {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

bool is_one_between(Writer& w, const Name& value, int64_t first, int64_t end) {
  const Dims shape = w.type(value).shape;
  return std::all_of(shape.begin() + first, shape.begin() + end, [](const Expr& size) { return size == Expr(1); });
}

Name scaled_and_shifted(Writer& w, const Name& x, const Name& scale, const Name& bias) {
  return w("Add", {w("Mul", {x, scale}), bias});
}

Name normalize_groups(Writer& w, const Names& operands, int64_t groups) {
  const Name& x = operands[0];
  const int64_t channels = w.size(x, 1);
  const auto per_channel = [&](const Name& given) {
    const int64_t count = w.size(given, 1);
    if (channels % groups != 0 || (count != groups && count != channels)) {
      refuse(fmt::format("it has {} scales for {} channels in {} groups", count, channels, groups), "correct them");
    }
    return w.reshaped(w("Expand", {w.reshaped(given, {count, 1}), w.integers({count, channels / count})}), {channels});
  };
  return w("GroupNormalization", {x, per_channel(operands[1]), per_channel(operands[2])},
           {{"epsilon", w.layer().real("epsilon")}, {"num_groups", groups}});
}

/// Which keys each query sees, where ONNX's own flag does not say it; empty if there is no such limit.
Name visible_keys(Writer& w, const Name& q, const Name& k, bool spells_out_causal) {
  const Layer& layer = w.layer();
  if (!spells_out_causal && !layer.has_input(4)) return {};
  const Name keys = count_up_to(w, w.sizes(k, 2, 3));
  const Name length = layer.has_input(4) ? w.reshaped(w.vector_input(4), {-1, 1, 1, 1}) : w.sizes(k, 2, 3);
  Name held = w("Less", {keys, length});
  if (!spells_out_causal) return held;
  Name last = w.reshaped(count_up_to(w, w.sizes(q, 2, 3)), {-1, 1});
  if (layer.choice<nv::CausalMaskKind>("causal_kind") == nv::CausalMaskKind::kLOWER_RIGHT) {
    last = w("Add", {last, w("Sub", {length, w.sizes(q, 2, 3)})});
  }
  return w("And", {held, w("LessOrEqual", {keys, last})});
}

}  // namespace

Name write_softmax(Writer& w) {
  const Name x = w.input(0);
  const int64_t mask = w.layer().integer("axes");
  const Shape axes = mask == 0 ? Shape{w.channel_axis(x)} : w.axes_of_mask(mask, x);
  if (axes.size() != 1) refuse("it has several axes", "set one bit");
  return w("Softmax", {x}, {{"axis", axes[0]}});
}

Name write_ragged_softmax(Writer& w) {
  const Name x = w.input(0);
  const DataType type = w.element(x);
  const Name positions = count_up_to(w, w.sizes(x, w.rank(x) - 1, w.rank(x)));
  const Name is_held = w("Less", {positions, w.cast(w.input(1), DataType::int64)});
  const Name y = w("Softmax", {w("Where", {is_held, x, w.scalar(minus_infinity, type)})}, {{"axis", number(-1)}});
  return w("Where", {is_held, y, w.scalar(0, type)});
}

Name write_normalization(Writer& w) {
  const Layer& layer = w.layer();
  const Names operands = w.unified({w.input(0), w.input(1), w.input(2)});
  const Name &x = operands[0], &scale = operands[1], &bias = operands[2];
  const int64_t rank = w.rank(x);
  if (w.rank(scale) != rank || w.rank(bias) != rank)
    refuse("its inputs differ in rank", "reshape the scale and the bias");
  if (const int64_t groups = layer.integer("num_groups"); groups > 1) return normalize_groups(w, operands, groups);

  const Shape axes = w.axes_of_mask(layer.integer("axes"), x);
  const int64_t first = axes.front();
  const NodeAttributes::value_type epsilon = {"epsilon", layer.real("epsilon")};
  if (axes == axes_from(first, rank) && is_one_between(w, scale, 0, first) && is_one_between(w, bias, 0, first)) {
    const auto trailing = [&](const Name& value) { return w("Reshape", {value, w.sizes(value, first, rank)}); };
    return w("LayerNormalization", {x, trailing(scale), trailing(bias)}, {epsilon, {"axis", first}});
  }
  const Name wide = w.cast(x, DataType::float32);
  const Name centred = w("Sub", {wide, w("ReduceMean", {wide, w.integers(axes)})});
  const Name variance = w("ReduceMean", {w("Mul", {centred, centred}), w.integers(axes)});
  const Name deviation = w("Sqrt", {w("Add", {variance, w.scalar(layer.real("epsilon"), DataType::float32)})});
  return scaled_and_shifted(w, w.cast(w("Div", {centred, deviation}), w.element(x)), scale, bias);
}

Name write_attention(Writer& w) {
  const Layer& layer = w.layer();
  const Names qkv = w.unified({w.input(0), w.input(1), w.input(2)});
  for (const Name& operand : qkv) {
    if (w.rank(operand) != 4) refuse("an input has not 4 axes", "give batch, heads, length and size");
  }
  const DataType type = w.element(qkv[0]);
  const auto causal = layer.choice<nv::CausalMaskKind>("causal_kind");
  const Name visible = visible_keys(w, qkv[0], qkv[1], causal == nv::CausalMaskKind::kLOWER_RIGHT);
  Name mask = layer.has_input(3) ? w.input(3) : visible;
  if (layer.has_input(3) && !visible.empty()) {
    const bool is_boolean = w.element(mask) == DataType::boolean;
    mask = is_boolean ? w("And", {mask, visible}) : w("Where", {visible, mask, w.scalar(minus_infinity, type)});
  }
  if (layer.choice<nv::AttentionNormalizationOp>("norm_op") == nv::AttentionNormalizationOp::kSOFTMAX) {
    return w("Attention", {qkv[0], qkv[1], qkv[2], mask},
             {{"scale", 1.0F}, {"is_causal", number(causal == nv::CausalMaskKind::kUPPER_LEFT)}});
  }
  if (!mask.empty() || causal != nv::CausalMaskKind::kNONE) refuse("it has a mask but no softmax", "use kSOFTMAX");
  return w("MatMul", {w("MatMul", {qkv[0], w.transposed(qkv[1], {0, 1, 3, 2})}), qkv[2]});
}

}  // namespace ingot::compat
