#include "import/quantization.h"
#include "import/operators.h"
#include "import/window.h"

namespace ingot::frontend {
namespace {

/// The scale and zero point of a QuantizeLinear or a DequantizeLinear: per tensor, per axis or per block.
ScaleAndZeroPoint stated_quant_params(NodeContext& node, DataType type) {
  const Array x = node.input(0);
  const int64_t block = node.integer("block_size", 0);
  const auto spread = [&](const Array& parameter) {
    if (parameter.count() == 1) return parameter_along(parameter, x, 0);
    const int axis = node.axis(x.rank(), 1);
    if (block > 0) return parameter_by_block(parameter, x, axis, block);
    if (parameter.rank() != 1)
      fail_validation("without a block size, its scale and zero point must be scalars or vectors");
    return parameter_along(parameter, x, axis);
  };
  return {spread(node.input(1)), node.has_input(2) ? spread(node.input(2)) : node.emitter().full(type, {}, 0)};
}

DataType stated_type(NodeContext& node, const std::string& name, DataType preset) {
  return node.integer(name, 0) == 0 ? preset : node.data_type(name);
}

Outputs import_quantize_linear(NodeContext& node) {
  Array x = node.input(0);
  ScaleAndZeroPoint params = stated_quant_params(node, stated_type(node, "output_dtype", DataType::uint8));
  if (const DataType precision = stated_type(node, "precision", DataType::float32); precision != DataType::float32) {
    x = cast(x, precision) / cast(params.scale, precision);
    params.scale = node.emitter().full(DataType::float32, {}, 1);
  }
  return quantize(x, params, node.flag("saturate", true));
}

Outputs import_dequantize_linear(NodeContext& node) {
  const Array y = dequantize(node.input(0), stated_quant_params(node, node.input(0).model_type()));
  return cast(y, stated_type(node, "output_dtype", node.input(1).type()));
}

Outputs import_dynamic_quantize_linear(NodeContext& node) {
  const Array x = node.input(0);
  const ScaleAndZeroPoint params = dynamic_quant_params(x);
  return {quantize(x, params), params.scale, params.zero_point};
}

/// Input `position`, less its zero point, as int32.
Array centered_input(NodeContext& node, size_t position, size_t zero_point, int axis) {
  return minus_zero_point(node.input(position), node.optional_input(zero_point), axis);
}

Array convolve_as_stated(NodeContext& node, const Array& x, const Array& weights, const Array& bias = {}) {
  return convolve(x, weights, bias, read_window(node, spatial_dims(weights), spatial_dims(x)),
                  node.integer("group", 1));
}

Outputs import_matmul_integer(NodeContext& node) {
  return matmul(centered_input(node, 0, 2, -2), centered_input(node, 1, 3, -1));
}

/// Through float64, which holds every such sum exactly.
Outputs import_conv_integer(NodeContext& node) {
  const Array x = cast(centered_input(node, 0, 2, 1), DataType::float64);
  return cast(convolve_as_stated(node, x, cast(centered_input(node, 1, 3, 0), DataType::float64)), DataType::int32);
}

// These expand to the QDQ form, so that one pass builds quantised layers from both formats.

Outputs import_qlinear_matmul(NodeContext& node) {
  return quantized_output(node, matmul(dequantized_input(node, 0, -2), dequantized_input(node, 3)), 6, 0, -2);
}

Outputs import_qlinear_conv(NodeContext& node) {
  const Array bias = node.has_input(8) ? dequantized_bias(node, 8, 1, 4) : Array();
  const Array y = convolve_as_stated(node, dequantized_input(node, 0, 1), dequantized_input(node, 3, 0), bias);
  return quantized_output(node, y, 6, 0, 1);
}

}  // namespace

Family quantization_operators() {
  static constexpr Operator table[] = {
      {"ConvInteger", 10, import_conv_integer, "Exact, but runs on no int8 kernel."},
      {"DequantizeLinear", 10, import_dequantize_linear},
      {"DynamicQuantizeLinear", 11, import_dynamic_quantize_linear},
      {"MatMulInteger", 10, import_matmul_integer, "Exact. On the CPU, constant weights take the int8 kernels."},
      {"QLinearConv", 10, import_qlinear_conv, "A result that is all but halfway between two steps may take either."},
      {"QLinearMatMul", 10, import_qlinear_matmul, "As QLinearConv."},
      {"QuantizeLinear", 10, import_quantize_linear, "Divides in float32 unless `precision` says otherwise."},
  };
  return {"Quantization", table};
}

}  // namespace ingot::frontend
