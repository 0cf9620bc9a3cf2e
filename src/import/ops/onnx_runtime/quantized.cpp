// What ONNX Runtime's quantisers emit beyond the standard operators. A static one is a float operator between a
// Dequantize and a Quantize.

#include "import/operators.h"
#include "import/quantization.h"

namespace ingot::frontend {
namespace {

/// The result of a standard operator with the node's attributes, on other inputs.
Array apply_standard(std::string_view op_type, const NodeContext& node, const Arrays& inputs) {
  NodeContext standard = node;
  standard.items().assign(inputs.begin(), inputs.end());
  return import_as(op_type, standard).items.front().tensor;
}

Outputs import_contrib_quantize(NodeContext& node) {
  return import_as("QuantizeLinear", node);
}

Outputs import_contrib_dequantize(NodeContext& node) {
  return import_as("DequantizeLinear", node);
}

template <Function function>
Outputs import_qlinear_binary(NodeContext& node) {
  return quantized_output(node, apply(function, {dequantized_input(node, 0), dequantized_input(node, 3)}), 6);
}

Array qlinear_unary(NodeContext& node, std::string_view op_type) {
  const bool channels_last = node.flag("channels_last");
  const Array x = dequantized_input(node, 0);
  const Array y = apply_standard(op_type, node, {channels_last ? move_axis(x, -1, 1) : x});
  return quantized_output(node, channels_last ? move_axis(y, 1, -1) : y, 3);
}

Outputs import_qlinear_average_pool(NodeContext& node) {
  return qlinear_unary(node, "AveragePool");
}

Outputs import_qlinear_global_average_pool(NodeContext& node) {
  return qlinear_unary(node, "GlobalAveragePool");
}

Outputs import_qlinear_leaky_relu(NodeContext& node) {
  return qlinear_unary(node, "LeakyRelu");
}

Outputs import_qlinear_sigmoid(NodeContext& node) {
  return qlinear_unary(node, "Sigmoid");
}

Outputs import_qlinear_softmax(NodeContext& node) {
  const Array x = dequantized_input(node, 0);
  const int axis = node.axis(x.rank(), -1);
  if (node.integer("opset") >= 13) return quantized_output(node, softmax(x, axis), 3);
  const Dims rows = joined(dims_between(x.shape(), 0, axis), {product(dims_between(x.shape(), axis, x.rank()))});
  return quantized_output(node, reshape(softmax(reshape(x, rows), axis), x.shape()), 3);
}

Outputs import_qlinear_concat(NodeContext& node) {
  Arrays parts = {dequantized_input(node, 2)};
  for (size_t position = 5; position < node.items().size(); position += 3) {
    parts.push_back(dequantized_input(node, position));
  }
  return quantized_output(node, concat(parts, node.integer("axis")), 0, 2);
}

Outputs import_qlinear_where(NodeContext& node) {
  return quantized_output(node, where(node.input(0), dequantized_input(node, 1), dequantized_input(node, 4)), 7, 1);
}

Outputs import_qgemm(NodeContext& node) {
  Arrays inputs = {dequantized_input(node, 0), dequantized_input(node, 3, node.flag("transB") ? 0 : 1)};
  if (node.has_input(6)) inputs.push_back(dequantized_bias(node, 6, 1, 4) * node.real("alpha", 1));
  const Array y = apply_standard("Gemm", node, inputs);
  return node.has_input(7) ? quantized_output(node, y, 7) : y;
}

Outputs import_dynamic_quantize_matmul(NodeContext& node) {
  const Array x = node.input(0);
  const ScaleAndZeroPoint params = dynamic_quant_params(x);
  const Array y = integer_matmul(quantize(x, params), params, node.input(1), {node.input(2), node.optional_input(3)});
  return node.has_input(4) ? y + node.input(4) : y;
}

Outputs import_matmul_integer_to_float(NodeContext& node) {
  // ONNX Runtime's optimiser cannot tell the two scales apart, so a vector of them is by column in either place.
  Array a_scale = node.input(2), b_scale = node.input(3);
  if (a_scale.rank() == 1 && b_scale.count() == 1) std::swap(a_scale, b_scale);
  const Array y = integer_matmul(node.input(0), {a_scale, node.optional_input(4)}, node.input(1),
                                 {b_scale, node.optional_input(5)});
  return node.has_input(6) ? y + node.input(6) : y;
}

}  // namespace

Family onnx_runtime_quantized_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.DequantizeLinear", only, import_contrib_dequantize, "", only},
      {"com.microsoft.DynamicQuantizeMatMul", only, import_dynamic_quantize_matmul, "", only},
      {"com.microsoft.MatMulIntegerToFloat", only, import_matmul_integer_to_float, "", only},
      {"com.microsoft.QGemm", only, import_qgemm, "", only},
      {"com.microsoft.QLinearAdd", only, import_qlinear_binary<Function::add>, "", only},
      {"com.microsoft.QLinearAveragePool", only, import_qlinear_average_pool, "", only},
      {"com.microsoft.QLinearConcat", only, import_qlinear_concat, "", only},
      {"com.microsoft.QLinearGlobalAveragePool", only, import_qlinear_global_average_pool, "", only},
      {"com.microsoft.QLinearLeakyRelu", only, import_qlinear_leaky_relu, "", only},
      {"com.microsoft.QLinearMul", only, import_qlinear_binary<Function::mul>, "", only},
      {"com.microsoft.QLinearSigmoid", only, import_qlinear_sigmoid, "", only},
      {"com.microsoft.QLinearSoftmax", only, import_qlinear_softmax, "", only},
      {"com.microsoft.QLinearWhere", only, import_qlinear_where, "", only},
      {"com.microsoft.QuantizeLinear", only, import_contrib_quantize, "", only},
  };
  return {"ONNX Runtime's quantised operators", table};
}

}  // namespace ingot::frontend
