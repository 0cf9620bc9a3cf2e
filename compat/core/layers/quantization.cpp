// Quantisation with one scale, one for each channel, or one for each block.

#include <algorithm>

#include "base/shape.h"
#include "compat/core/layers/layers.h"

namespace ingot::compat {
namespace {

constexpr int64_t whole_axis = -1;

/// A tensor with each axis split in two: the block, and the position in it.
class Blocks {
 public:
  Blocks(Writer& w, const Name& x, const Shape& block) : w_(w), shape_(w("Shape", {x})) {
    const Type type = w.type(x);
    if (block.size() != type.shape.size() || block.empty()) {
      refuse(fmt::format("its block has {} sizes, and its input is {}", block.size(), to_string(type)),
             "give one for each axis");
    }
    Names counts, split;
    for (int64_t axis = 0; axis < std::ssize(block); ++axis) {
      const bool is_whole = block[axis] == whole_axis;
      if (!is_whole && (block[axis] < 1 || type.shape[axis].constant().value_or(0) % block[axis] != 0)) {
        refuse(fmt::format("blocks of {} do not divide axis {} of {}", block[axis], axis, to_string(type)), "pad it");
      }
      const Name size = w.sizes(x, axis, axis + 1), width = is_whole ? size : w.integers({block[axis]});
      counts.push_back(is_whole ? w.integers({1}) : w("Div", {size, width}));
      split.insert(split.end(), {counts.back(), width});
      inner_axes_.push_back(2 * axis + 1);
    }
    counts_ = w("Concat", counts, {{"axis", number(0)}});
    split_ = w("Concat", split, {{"axis", number(0)}});
  }

  Name amax(const Name& x) const {
    return w_("ReduceMax", {w_("Abs", {reshaped(x, split_)}), w_.integers(inner_axes_)}, {{"keepdims", number(0)}});
  }
  /// Multiplies or divides each block by its scale.
  Name scaled(const char* op_type, const Name& x, const Name& scales) const {
    const Name spread = w_("Unsqueeze", {reshaped(scales, counts_), w_.integers(inner_axes_)});
    return reshaped(w_(op_type, {reshaped(x, split_), spread}), shape_);
  }

 private:
  Name reshaped(const Name& x, const Name& shape) const {
    return w_("Reshape", {x, shape}, {{"allowzero", number(1)}});
  }

  Writer& w_;
  Name shape_, counts_, split_;
  Shape inner_axes_;
};

/// The layer's own, or else the one that the scale's shape implies.
Shape block_of(Writer& w, const Name& x, const Name& scale) {
  if (const Shape& given = w.layer().shape("block_shape"); !given.empty()) return given;
  const Dims sizes = w.type(x).shape, counts = w.type(scale).shape;
  if (sizes.size() != counts.size()) refuse("its input and its scale differ in rank", "reshape the scale");
  Shape block;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    block.push_back(sizes[axis] == counts[axis] ? 1
                    : counts[axis] == Expr(1)   ? whole_axis
                                                : ceil_div(w.size(x, axis), std::max<int64_t>(w.size(scale, axis), 1)));
  }
  return block;
}

/// What ONNX's own operators need to take these scales; nothing if they cannot.
std::optional<NodeAttributes> onnx_attributes(Writer& w, const Name& x, const Name& scale) {
  const std::optional<Shape> shape = static_shape(w.type(scale).shape);
  if (!shape) return std::nullopt;
  if (w.layer().shape("block_shape").empty() && shape->size() < 2) {
    return shape->empty() ? NodeAttributes() : NodeAttributes{{"axis", w.axis(w.layer().integer("axis"), x)}};
  }
  const Shape block = block_of(w, x, scale);
  const int64_t axis = std::ranges::find_if(block, [](int64_t size) { return size != 1; }) - block.begin();
  if (std::ranges::count(block, 1) + 1 != w.rank(x) || std::ssize(block) != w.rank(x)) return std::nullopt;
  if (!w.type(x).shape[axis].is_constant()) return std::nullopt;
  return NodeAttributes{{"axis", axis}, {"block_size", block[axis] == whole_axis ? w.size(x, axis) : block[axis]}};
}

Name rounded(Writer& w, const Name& x, DataType stored) {
  return w("QuantizeLinear", {x, w.scalar(1, w.element(x)), w.constant(Tensor(stored, {}))});
}

}  // namespace

Name write_quantization(Writer& w) {
  const Layer& layer = w.layer();
  expect_explicit_batch(w);
  const bool quantizes = layer.type == nv::LayerType::kQUANTIZE;
  const Name x = w.input(0);
  const DataType asked = layer.asked_types.contains(0) ? layer.asked_types.at(0) : DataType::int8;
  const DataType stored = quantizes ? chosen_type(w, "to_type", asked) : w.element(x);
  Name scale = w.input(1);
  const DataType scale_type = w.element(scale) == DataType::float8e8m0 ? DataType::float32 : w.element(scale);
  scale = w.cast(scale, quantizes ? w.element(x) : w.network.working_type(chosen_type(w, "to_type", scale_type)));
  const std::optional<Shape> given = static_shape(w.type(scale).shape);
  const bool is_single = given && element_count(*given) == 1 && layer.shape("block_shape").empty();
  if (is_single && !given->empty()) scale = w.reshaped(scale, {});

  if (const std::optional<NodeAttributes> attributes = onnx_attributes(w, x, scale)) {
    const Shape shape = static_shape(w.type(scale).shape).value_or(Shape());
    const Name zero = layer.has_input(2) ? w.reshaped(w("Cast", {w.input(2)}, {{"to", number(stored)}}), shape)
                                         : w.constant(Tensor(stored, shape));
    return w(quantizes ? "QuantizeLinear" : "DequantizeLinear", {x, scale, zero}, *attributes);
  }
  if (layer.has_input(2)) fail(Code::unsupported, Remedy{"leave it out"}, "blocks of that shape take no zero point");
  const Blocks blocks(w, x, block_of(w, x, scale));
  if (quantizes) return rounded(w, blocks.scaled("Div", x, scale), stored);
  return blocks.scaled("Mul", w("DequantizeLinear", {x, w.scalar(1, w.element(scale))}), scale);
}

Names write_dynamic_quantization(Writer& w) {
  using enum DataType;
  const Layer& layer = w.layer();
  expect_explicit_batch(w);
  const Name x = w.cast(w.input(0), float32);
  const DataType stored = chosen_type(w, "to_type"), scale_type = chosen_type(w, "scale_type");
  const std::map<DataType, double> largest = {{float4e2m1, 6}, {float8e4m3fn, 448}, {int8, 127}};
  if (!largest.contains(stored) || (scale_type != float32 && scale_type != float8e4m3fn && scale_type != float8e8m0)) {
    refuse(fmt::format("it cannot give {} with scales of {}", to_string(stored), to_string(scale_type)),
           "use kFP4, kFP8 or kINT8, with scales of kFLOAT, kFP8 or kE8M0");
  }
  Shape block = layer.shape("block_shape");
  if (block.empty()) {
    block.assign(w.rank(x), 1);
    block[w.axis(layer.integer("axis"), x)] = layer.integer("block_size");
  }
  const Blocks blocks(w, x, block);
  const Name outer = layer.has_input(1) ? w.cast(w.input(1), float32) : w.scalar(1, float32);
  const Name exact = w("Div", {w("Div", {blocks.amax(x), w.scalar(largest.at(stored), float32)}), outer});
  // A cast to a power of two rounds up, so that no element saturates.
  const Name scales = scale_type == float8e4m3fn ? rounded(w, exact, scale_type) : w.cast(exact, scale_type);
  const Name steps = w("Mul", {w.cast(scales, float32), outer});
  const Name divisors = w("Where", {w("Equal", {steps, w.scalar(0, float32)}), w.scalar(1, float32), steps});
  return {rounded(w, blocks.scaled("Div", x, divisors), stored), scales};
}

}  // namespace ingot::compat
