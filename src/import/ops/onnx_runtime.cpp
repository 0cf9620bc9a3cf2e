// What ONNX Runtime's quantiser emits beyond the standard operators. Each is a float operator between a Dequantize and
// a Quantize.

#include "import/array/coded.h"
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

Outputs import_matmul_nbits(NodeContext& node) {
  const int64_t k = node.integer("K"), columns = node.integer("N"), block = node.integer("block_size");
  const int64_t bits = node.integer("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || node.has_input(4) || node.flag("weight_prepacked")) {
    fail(Code::unsupported, Remedy{"quantise it to 2, 4 or 8 bits, with no `g_idx` and no prepacking"},
         "its weights are packed in a way that is not supported");
  }
  if (k < 1 || columns < 1 || block < 8 || block % 8 != 0 || std::max({k, columns, block}) > any_size.max) {
    fail_validation("K is {}, N is {} and the block size is {}", k, columns, block);
  }
  const int64_t blocks = ceil_div(k, block);
  const auto by_column = [&](size_t position, int64_t count) {
    const Array x = node.input(position);
    node.emitter().require_equal(x.count(), Expr(columns) * count, "an input's size does not fit K and N");
    return reshape(x, {columns, count});
  };
  const auto fields = [&](size_t position, int64_t stored, int64_t count) {
    if (node.input(position).type() != DataType::uint8) fail_validation("its packed inputs must be uint8");
    return slice(unpacked(by_column(position, ceil_div(stored * bits, 8)), static_cast<int>(bits)), 1, 0, count);
  };

  const Array codes = fields(1, blocks * block, k);
  const auto spread = [&](const Array& parameter) { return parameter_by_block(parameter, codes, 1, block); };
  const Array scales = cast(spread(by_column(2, blocks)), DataType::float32);
  Array zero_points = node.emitter().full(DataType::uint8, {}, 1 << (bits - 1));
  if (node.has_input(3)) {
    zero_points = spread(is_float(node.input(3).type()) ? by_column(3, blocks) : fields(3, blocks, blocks));
  }
  const Array weights = (cast(codes, DataType::float32) - cast(zero_points, DataType::float32)) * scales;
  const Array y = matmul(node.input(0), transpose(cast(weights, node.input(0).type()), {1, 0}));
  return node.has_input(5) ? y + node.input(5) : y;
}

}  // namespace

Family onnx_runtime_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.DequantizeLinear", only, import_contrib_dequantize, "", only},
      {"com.microsoft.MatMulNBits", only, import_matmul_nbits,
       "2, 4 or 8 bits, with no `g_idx`. Activations stay floats at every `accuracy_level`.", only},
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
