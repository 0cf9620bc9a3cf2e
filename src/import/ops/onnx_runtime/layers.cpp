// ONNX Runtime's GEMMs, convolutions and pools: standard ones with an epilogue, a transpose or another layout.

#include "base/text.h"
#include "import/array/activations.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

/// The activation that the node names, which takes its parameters from the front of `parameters`.
Array fused_activation(NodeContext& node, const Array& x, const std::vector<float>& parameters) {
  const std::string name = node.text("activation", "");
  const auto parameter = [&](size_t position) {
    if (position >= parameters.size()) fail_validation("its activation {} lacks a parameter", quote(name));
    return parameters[position];
  };
  if (name.empty()) return x;
  if (name == "Relu" || name == "Sigmoid" || name == "Tanh") return apply(*function_named(to_lower(name)), x);
  if (name == "LeakyRelu") return activate(x, {Activation::Kind::leaky_relu, parameter(0)});
  if (name == "Clip") return activate(x, {Activation::Kind::clip, parameter(0), parameter(1)});
  if (name == "HardSigmoid") return hard_sigmoid(x, parameter(0), parameter(1));
  if (name == "HardSwish") return activate(x, {Activation::Kind::hard_swish});
  if (name == "Elu") return elu(x, parameter(0));
  if (name == "Selu") return elu(x, parameter(0)) * parameter(1);
  if (name == "Softplus") return softplus(x);
  if (name == "Softsign") return softsign(x);
  if (name == "ThresholdedRelu") return thresholded_relu(x, parameter(0));
  if (name == "ScaledTanh") return apply(Function::tanh, x * parameter(1)) * parameter(0);
  if (name == "ParametricSoftplus") return softplus(x * parameter(1)) * parameter(0);
  if (name == "Softmax") return softmax(x, node.integer("activation_axis", -1));
  fail(Code::unsupported, Remedy{"save the model at ONNX Runtime's basic level of optimisation"},
       "the activation {} is not supported", quote(name));
}

Outputs import_fused_conv(NodeContext& node) {
  Array y = import_as("Conv", node).items[0].tensor;
  if (node.has_input(3)) y = y + conformed(node.input(3), y.shape(), "the residual does not fit the result");
  return fused_activation(node, y, node.reals("activation_params", std::vector<float>()));
}

std::vector<float> named_parameters(NodeContext& node) {
  std::vector<float> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has(name)) parameters.push_back(node.real(name));
  }
  return parameters;
}

Outputs import_fused_gemm(NodeContext& node) {
  return fused_activation(node, import_as("Gemm", node).items[0].tensor, named_parameters(node));
}

Outputs import_fused_matmul(NodeContext& node) {
  const auto operand = [&](size_t position, const std::string& letter) {
    Array x = node.input(position);
    if (node.flag("transBatch" + letter)) x = move_axis(x, 0, -2);
    return node.flag("trans" + letter) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Array a = operand(0, "A"), b = operand(1, "B");
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? matmul(a, b) : matmul(a, b) * alpha;
}

Outputs import_fused_matmul_activation(NodeContext& node) {
  return fused_activation(node, import_fused_matmul(node).items[0].tensor, named_parameters(node));
}

Outputs import_gemm_fast_gelu(NodeContext& node) {
  const Array y = matmul(node.input(0), node.input(1));
  return apply(Function::gelu_tanh, node.has_input(2) ? y + broadcast_to(node.input(2), y.shape()) : y);
}

/// A standard operator whose result, and first `count` inputs, have their channels last.
Array import_channels_last(std::string_view op_type, NodeContext& node, size_t count) {
  for (size_t position = 0; position < count; ++position) {
    const Array x = move_axis(node.input(position), -1, 1);
    node.items()[position] = x;
  }
  return move_axis(import_as(op_type, node).items[0].tensor, 1, -1);
}

Outputs import_nhwc_conv(NodeContext& node) {
  return import_channels_last("Conv", node, 2);
}

/// Unlike NhwcConv's, its weights are in the standard layout.
Outputs import_nhwc_fused_conv(NodeContext& node) {
  for (const size_t position : {0, 3}) {
    if (node.has_input(position)) node.items()[position] = move_axis(node.input(position), -1, 1);
  }
  return move_axis(import_fused_conv(node).items[0].tensor, 1, -1);
}

Outputs import_nhwc_max_pool(NodeContext& node) {
  return import_channels_last("MaxPool", node, 1);
}

Outputs import_contrib_qlinear_conv(NodeContext& node) {
  if (!node.flag("channels_last")) return import_as("QLinearConv", node);
  return import_channels_last("QLinearConv", node, 1);
}

}  // namespace

Family onnx_runtime_layer_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.FusedConv", only, import_fused_conv, "", only},
      {"com.microsoft.FusedGemm", only, import_fused_gemm, "", only},
      {"com.microsoft.FusedMatMul", only, import_fused_matmul, "", only},
      {"com.microsoft.FusedMatMulActivation", only, import_fused_matmul_activation, "", only},
      {"com.microsoft.GemmFastGelu", only, import_gemm_fast_gelu, "", only},
      {"com.microsoft.NhwcConv", only, import_nhwc_conv, "", only},
      {"com.microsoft.NhwcFusedConv", only, import_nhwc_fused_conv, "", only},
      {"com.microsoft.NhwcMaxPool", only, import_nhwc_max_pool, "", only},
      {"com.microsoft.QLinearConv", only, import_contrib_qlinear_conv, "", only},
      {"com.microsoft.TransposeMatMul", only, import_fused_matmul, "", only},
  };
  return {"ONNX Runtime's fused and channels-last layers", table};
}

}  // namespace ingot::frontend
