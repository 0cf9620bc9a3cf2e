// The typed helpers, each a few ONNX nodes and their constants.

#include "api/editor.h"
#include "base/error.h"
#include "engine/gate.h"

namespace ingot {
namespace {

using NodeAttributes = std::map<std::string, onnx::Attribute>;

/// The nodes of one helper, whose values are named after its result: "conv_3", "conv_3.weights".
class Layer {
 public:
  Layer(Editor& editor, const std::string& kind) : editor_(editor), name_(editor.generated_name(kind)) {}

  int64_t opset() const { return editor_.opset(); }

  std::string constant(const std::string& role, const Tensor& value) {
    editor_.add_constant(part(role), value);
    return part(role);
  }
  std::string integers(const std::string& role, const Shape& values) {
    return constant(role, Tensor::from({std::ssize(values)}, values));
  }
  std::string inner(const std::string& role, const std::string& op_type, std::vector<std::string> inputs) {
    editor_.add_node({op_type, std::move(inputs), {part(role)}});
    return part(role);
  }
  std::string result(const std::string& op_type, std::vector<std::string> inputs, NodeAttributes attributes = {}) {
    editor_.add_node({op_type, std::move(inputs), {name_}, std::move(attributes)});
    return name_;
  }

 private:
  std::string part(const std::string& role) const { return name_ + "." + role; }

  Editor& editor_;
  std::string name_;
};

std::string add_layer(Editor& editor, const char* kind, const auto& make) {
  return translated([&] {
    Layer layer(editor, kind);
    std::string result;
    editor.all_or_nothing([&] { result = make(layer); });
    return result;
  });
}

/// A list of another length is left for the operator to refuse, with the shapes.
Shape for_each_axis(const Shape& values, size_t axes) {
  return values.size() == 1 ? Shape(axes, values[0]) : values;
}

NodeAttributes window_attributes(const WindowOptions& window, size_t axes) {
  Shape pads = for_each_axis(window.pads, axes);
  if (const Shape beginnings = pads; pads.size() == axes) pads.insert(pads.end(), beginnings.begin(), beginnings.end());
  NodeAttributes attributes = {{"strides", for_each_axis(window.strides, axes)}, {"pads", pads}};
  // Older pools lack the attribute.
  const Shape dilations = for_each_axis(window.dilations, axes);
  if (dilations != Shape(axes, 1)) attributes["dilations"] = dilations;
  std::erase_if(attributes, [](const auto& entry) { return std::get<Shape>(entry.second).empty(); });
  return attributes;
}

std::string convolve(Layer& layer, const char* op_type, const std::string& x, const Tensor& weights,
                     const std::optional<Tensor>& bias, const WindowOptions& window, int64_t groups) {
  std::vector<std::string> inputs = {x, layer.constant("weights", weights)};
  if (bias) inputs.push_back(layer.constant("bias", *bias));
  NodeAttributes attributes = window_attributes(window, std::max<size_t>(weights.shape().size(), 2) - 2);
  attributes["group"] = groups;
  return layer.result(op_type, std::move(inputs), std::move(attributes));
}

std::string pool(Editor& editor, Layer& layer, const char* op_type, const std::string& x, const Shape& size,
                 const WindowOptions& window) {
  const size_t axes = size.size() == 1 ? std::max<size_t>(editor.info(x).shape.size(), 3) - 2 : size.size();
  NodeAttributes attributes = window_attributes(window, axes);
  attributes["kernel_shape"] = for_each_axis(size, axes);
  return layer.result(op_type, {x}, std::move(attributes));
}

}  // namespace

std::string Network::conv(const std::string& x, const Tensor& weights, const std::optional<Tensor>& bias,
                          const WindowOptions& window, int64_t groups) {
  return add_layer(*editor_, "conv",
                   [&](Layer& layer) { return convolve(layer, "Conv", x, weights, bias, window, groups); });
}

std::string Network::conv_transpose(const std::string& x, const Tensor& weights, const std::optional<Tensor>& bias,
                                    const WindowOptions& window, int64_t groups) {
  return add_layer(*editor_, "conv_transpose",
                   [&](Layer& layer) { return convolve(layer, "ConvTranspose", x, weights, bias, window, groups); });
}

std::string Network::linear(const std::string& x, const Tensor& weights, const std::optional<Tensor>& bias) {
  return add_layer(*editor_, "linear", [&](Layer& layer) {
    const std::string matrix = layer.inner("transposed_weights", "Transpose", {layer.constant("weights", weights)});
    if (!bias) return layer.result("MatMul", {x, matrix});
    return layer.result("Add", {layer.inner("product", "MatMul", {x, matrix}), layer.constant("bias", *bias)});
  });
}

std::string Network::batch_norm(const std::string& x, const Tensor& scale, const Tensor& bias, const Tensor& mean,
                                const Tensor& variance, float epsilon) {
  return add_layer(*editor_, "batch_norm", [&](Layer& layer) {
    return layer.result("BatchNormalization",
                        {x, layer.constant("scale", scale), layer.constant("bias", bias), layer.constant("mean", mean),
                         layer.constant("variance", variance)},
                        {{"epsilon", epsilon}});
  });
}

std::string Network::layer_norm(const std::string& x, const Tensor& scale, const Tensor& bias, float epsilon) {
  return add_layer(*editor_, "layer_norm", [&](Layer& layer) {
    const int64_t axis = -std::max<int64_t>(std::ssize(scale.shape()), 1);
    return layer.result("LayerNormalization", {x, layer.constant("scale", scale), layer.constant("bias", bias)},
                        {{"axis", axis}, {"epsilon", epsilon}});
  });
}

std::string Network::max_pool(const std::string& x, const Shape& size, const WindowOptions& window) {
  return add_layer(*editor_, "max_pool",
                   [&](Layer& layer) { return pool(*editor_, layer, "MaxPool", x, size, window); });
}

std::string Network::average_pool(const std::string& x, const Shape& size, const WindowOptions& window) {
  return add_layer(*editor_, "average_pool",
                   [&](Layer& layer) { return pool(*editor_, layer, "AveragePool", x, size, window); });
}

std::string Network::global_average_pool(const std::string& x) {
  return translated([&] { return apply("GlobalAveragePool", {x}); });
}

std::string Network::resize(const std::string& x, const std::vector<float>& scales, const std::string& mode) {
  return add_layer(*editor_, "resize", [&](Layer& layer) {
    NodeAttributes attributes = {{"mode", mode}};
    if (mode == "nearest") {
      attributes["coordinate_transformation_mode"] = "asymmetric";
      attributes["nearest_mode"] = "floor";
    }
    const std::string region = layer.opset() < 13 ? layer.constant("region", Tensor()) : "";
    return layer.result("Resize", {x, region, layer.constant("scales", Tensor::from({std::ssize(scales)}, scales))},
                        std::move(attributes));
  });
}

std::string Network::relu(const std::string& x) {
  return translated([&] { return apply("Relu", {x}); });
}

std::string Network::leaky_relu(const std::string& x, float slope) {
  return add_layer(*editor_, "leaky_relu",
                   [&](Layer& layer) { return layer.result("LeakyRelu", {x}, {{"alpha", slope}}); });
}

std::string Network::sigmoid(const std::string& x) {
  return translated([&] { return apply("Sigmoid", {x}); });
}

std::string Network::gelu(const std::string& x) {
  return translated([&] { return apply("Gelu", {x}); });
}

std::string Network::softmax(const std::string& x, int axis) {
  return add_layer(*editor_, "softmax", [&](Layer& layer) {
    if (layer.opset() < 13 && axis != -1) {
      fail(Code::invalid_argument, Remedy{"transpose the axis to the end"},
           "before opset 13, Softmax along one axis exists only for the axis -1");
    }
    return layer.result("Softmax", {x}, {{"axis", int64_t{axis}}});
  });
}

std::string Network::add(const std::string& a, const std::string& b) {
  return translated([&] { return apply("Add", {a, b}); });
}

std::string Network::mul(const std::string& a, const std::string& b) {
  return translated([&] { return apply("Mul", {a, b}); });
}

std::string Network::matmul(const std::string& a, const std::string& b) {
  return translated([&] { return apply("MatMul", {a, b}); });
}

std::string Network::concat(const std::vector<std::string>& parts, int axis) {
  return translated([&] { return apply("Concat", parts, {{"axis", int64_t{axis}}}); });
}

std::string Network::reshape(const std::string& x, const Shape& shape) {
  return add_layer(*editor_, "reshape",
                   [&](Layer& layer) { return layer.result("Reshape", {x, layer.integers("shape", shape)}); });
}

std::string Network::transpose(const std::string& x, const std::vector<int64_t>& order) {
  return translated([&] { return apply("Transpose", {x}, {{"perm", order}}); });
}

std::string Network::slice(const std::string& x, int axis, int64_t start, int64_t end, int64_t step) {
  return add_layer(*editor_, "slice", [&](Layer& layer) {
    return layer.result("Slice", {x, layer.integers("start", {start}), layer.integers("end", {end}),
                                  layer.integers("axis", {axis}), layer.integers("step", {step})});
  });
}

}  // namespace ingot
