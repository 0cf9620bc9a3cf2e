// Convolutions, pools and resampling.

#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "compat/core/layers/layers.h"

namespace ingot::compat {
namespace {

Shape window_setting(const Layer& layer, const char* key, size_t rank) {
  if (layer.shape(key).size() == rank) return layer.shape(key);
  refuse(fmt::format("its {} has {} sizes, and its window {}", key, layer.shape(key).size(), rank),
         "give one for each");
}

NodeAttributes window_attributes(const Layer& layer, const Shape& window) {
  using enum nv::PaddingMode;
  NodeAttributes attributes = {{"kernel_shape", window},
                               {"strides", window_setting(layer, "stride_nd", window.size())}};
  if (layer.has("dilation_nd")) attributes["dilations"] = window_setting(layer, "dilation_nd", window.size());
  const auto mode = layer.choice<nv::PaddingMode>("padding_mode");
  const bool is_caffes = mode == kCAFFE_ROUND_DOWN || mode == kCAFFE_ROUND_UP;
  if (mode == kSAME_UPPER || mode == kSAME_LOWER) {
    attributes["auto_pad"] = std::string(mode == kSAME_UPPER ? "SAME_UPPER" : "SAME_LOWER");
    return attributes;
  }
  Shape pads = window_setting(layer, "pre_padding", window.size());
  std::ranges::copy(window_setting(layer, is_caffes ? "pre_padding" : "post_padding", window.size()),
                    std::back_inserter(pads));
  attributes["pads"] = pads;
  return attributes;
}

bool rounds_up(const Writer& w) {
  return chosen(w, "padding_mode", {false, true, false, false, false, true});
}

/// The kernel or the bias, from the layer's input or else from its weights.
Name operand(Writer& w, size_t input, const Shape& shape) {
  const DataType type = w.element(w.input(0));
  if (w.layer().has_input(input)) {
    const Name given = w.cast(w.input(input), type);
    return w.rank(given) == std::ssize(shape) ? given : w.reshaped(given, shape);
  }
  if (input == 1) return w.cast(w.weights("kernel", nv::WeightsRole::kKERNEL, shape), type);
  return w.has_weights("bias") ? w.cast(w.weights("bias", nv::WeightsRole::kBIAS, shape), type) : "";
}

/// ONNX takes one axis before the channels, and TensorRT any number.
Name over_one_batch_axis(Writer& w, int64_t window_rank, const std::function<Name(const Name&)>& apply) {
  const Name x = w.input(0);
  const int64_t leading = w.rank(x) - window_rank - 1;
  if (leading < 0) refuse(fmt::format("its input has too few axes for a window of {}", window_rank), "reshape it");
  if (leading == 1) return apply(x);
  const auto joined = [&](const Names& parts) { return w("Concat", parts, {{"axis", number(0)}}); };
  const Name y = apply(w("Reshape", {x, joined({w.integers({-1}), w.sizes(x, leading, w.rank(x))})}));
  return w("Reshape", {y, joined({w.sizes(x, 0, leading), w.sizes(y, 1, window_rank + 2)})});
}

Name resized_sizes(Writer& w, const Name& x) {
  const Layer& layer = w.layer();
  if (layer.has_input(1)) return w.vector_input(1);
  if (layer.given.contains("shape")) return w.integers(layer.shape("shape"));
  if (!layer.given.contains("scales")) refuse("it has no scales and no output dimensions", "set either");
  const auto& scales = layer.setting<std::vector<float>>("scales");
  if (std::ssize(scales) != w.rank(x) - w.batch_axes()) {
    refuse(fmt::format("it has {} scales for {} axes", scales.size(), w.rank(x) - w.batch_axes()), "give one for each");
  }
  // Whole scales keep the sizes symbolic.
  const Name sizes = w.sizes(x, w.batch_axes(), w.rank(x));
  if (std::ranges::all_of(scales, [](float scale) { return scale == std::floor(scale); })) {
    return w("Mul", {sizes, w.integers(Shape(scales.begin(), scales.end()))});
  }
  const Name scaled =
      w("Mul", {w.cast(sizes, DataType::float32), w.constant(Tensor::from({std::ssize(scales)}, scales))});
  return w.cast(w("Floor", {scaled}), DataType::int64);
}

}  // namespace

Name write_convolution(Writer& w) {
  const Layer& layer = w.layer();
  const Shape& window = layer.shape("kernel_size_nd");
  const int64_t maps = layer.integer("num_output_maps"), groups = layer.integer("num_groups");
  const bool is_transposed = layer.type == nv::LayerType::kDECONVOLUTION;
  NodeAttributes attributes = window_attributes(layer, window);
  attributes["group"] = groups;
  if (!is_transposed && rounds_up(w)) {
    auto& pads = std::get<Shape>(attributes["pads"]);
    for (size_t axis = 0; axis < window.size(); ++axis)
      pads[window.size() + axis] += layer.shape("stride_nd")[axis] - 1;
  }
  return over_one_batch_axis(w, std::ssize(window), [&](const Name& x) {
    const int64_t channels = w.size(x, 1);
    if (groups < 1 || channels % groups != 0 || maps % groups != 0) {
      refuse(fmt::format("{} groups do not divide {} channels and {} maps", groups, channels, maps), "correct them");
    }
    Shape kernel = is_transposed ? Shape{channels, maps / groups} : Shape{maps, channels / groups};
    kernel.insert(kernel.end(), window.begin(), window.end());
    Names operands = {x, operand(w, 1, kernel), operand(w, 2, {maps})};
    std::erase(operands, "");
    return w(is_transposed ? "ConvTranspose" : "Conv", operands, attributes);
  });
}

Name write_fully_connected(Writer& w) {
  const Name x = w.input(0);
  const int64_t leading = w.rank(x) - 3, outputs = w.layer().integer("num_output_channels");
  if (leading < w.batch_axes()) refuse("its input has fewer than 3 axes", "reshape it to C, H, W");
  const int64_t inputs = w.size(x, leading) * w.size(x, leading + 1) * w.size(x, leading + 2);
  Names operands = {w("Flatten", {x}, {{"axis", leading}}), operand(w, 1, {outputs, inputs}), operand(w, 2, {outputs})};
  std::erase(operands, "");
  const Name y = w("Gemm", operands, {{"transB", number(1)}});
  return w("Reshape", {y, w("Concat", {w.sizes(x, 0, leading), w.integers({outputs, 1, 1})}, {{"axis", number(0)}})});
}

Name write_pooling(Writer& w) {
  const Layer& layer = w.layer();
  const Shape& window = layer.shape("window_size_nd");
  NodeAttributes attributes = window_attributes(layer, window);
  attributes["ceil_mode"] = number(rounds_up(w));
  NodeAttributes averaging = attributes;
  averaging["count_include_pad"] = number(layer.integer("average_count_excludes_padding") == 0);
  const float blend = chosen(w, "type", {0.0F, 1.0F, layer.real("blend_factor")});
  return over_one_batch_axis(w, std::ssize(window), [&](const Name& x) {
    if (blend == 0 || blend == 1) return blend == 0 ? w("MaxPool", {x}, attributes) : w("AveragePool", {x}, averaging);
    return w("Add", {w("Mul", {w("MaxPool", {x}, attributes), w.scalar(1 - blend, w.element(x))}),
                     w("Mul", {w("AveragePool", {x}, averaging), w.scalar(blend, w.element(x))})});
  });
}

Name write_resize(Writer& w) {
  const Layer& layer = w.layer();
  const Name x = w.input(0);
  Name sizes = resized_sizes(w, x);
  if (w.batch_axes() > 0) sizes = w("Concat", {w.sizes(x, 0, 1), sizes}, {{"axis", number(0)}});
  const char* half_pixel = chosen(w, "selector_for_single_pixel", {+"half_pixel", +"pytorch_half_pixel"});
  const auto text = [&](const char* key, const auto& names) { return std::string(chosen(w, key, names)); };
  const char* const modes[] = {"nearest", "linear", "cubic"};
  const char* const coordinates[] = {"align_corners", "asymmetric", half_pixel};
  const char* const roundings[] = {"round_prefer_ceil", "round_prefer_floor", "floor", "ceil"};
  return w("Resize", {x, "", "", sizes},
           {{"mode", text("resize_mode", modes)},
            {"coordinate_transformation_mode", text("coordinate_transformation", coordinates)},
            {"nearest_mode", text("nearest_rounding", roundings)},
            {"cubic_coeff_a", layer.real("cubic_coeff")},
            {"exclude_outside", layer.integer("exclude_outside")}});
}

Name write_grid_sample(Writer& w) {
  const char* const modes[] = {"nearest", "linear", "cubic"};
  const char* const paddings[] = {nullptr, nullptr, "border", "zeros", "reflection"};
  const char* padding = chosen(w, "sample_mode", paddings);
  if (padding == nullptr) refuse("it cannot sample in that mode", "use kFILL, kCLAMP or kREFLECT");
  return w("GridSample", w.unified({w.input(0), w.input(1)}),
           {{"mode", std::string(chosen(w, "interpolation_mode", modes))},
            {"padding_mode", std::string(padding)},
            {"align_corners", w.layer().integer("align_corners")}});
}

}  // namespace ingot::compat
