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

/// im2col: [N, output positions..., taps * C]. The padding is `fill`, a scalar, or 0 if that is absent.
Array patches_of(const Array& x, const Window& window, const Array& fill) {
  const Dims space = spatial_dims(x);
  const Dims rows = joined({x.dim(0)}, window_output_sizes(x.emitter(), window, space));
  Array image = move_axis(x, 1, -1), is_inside = x.emitter().full(DataType::boolean, joined(space, {1}), 1);
  for (int axis = 0; axis < window.rank(); ++axis) {
    image = pad(image, 1 + axis, window.pads_begin[axis], window.pads_end[axis]);
    is_inside = pad(is_inside, axis, window.pads_begin[axis], window.pads_end[axis]);
  }
  if (fill) image = where(is_inside, image, fill);

  const Dims taps = joined(window.kernel, {x.dim(1)}), shape = joined(rows, taps);
  const Position at = identity_position(shape);
  Position source = {at[0]};
  for (int axis = 0; axis < window.rank(); ++axis) {
    source.push_back(at[1 + axis] * window.strides[axis] + at[rows.size() + axis] * window.dilations[axis]);
  }
  source.push_back(at.back());
  return reshape(reindex(image, shape, {source}), joined(rows, {product(taps)}));
}

/// An ungrouped ConvInteger as the MatMulInteger of its patches, for which the CPU has int8 kernels.
Array multiply_patches(NodeContext& node) {
  const Array weights = node.input(1), zero_point = node.has_input(2) ? sole_element(node.input(2)) : Array();
  const Window window = read_window(node, spatial_dims(weights), spatial_dims(node.input(0)));
  const Array x = conformed(node.input(0), with_dim(node.input(0).shape(), 1, weights.dim(1)),
                            "the weights are for another number of channels");
  const Array rows = minus_zero_point(patches_of(x, window, zero_point), zero_point, -1);
  const Array filters = reshape(move_axis(weights, 1, -1), {weights.dim(0), rows.dim(-1)});
  return move_axis(matmul(rows, minus_zero_point(transpose(filters, {1, 0}), node.optional_input(3), -1)), -1, 1);
}

Outputs import_conv_integer(NodeContext& node) {
  if (node.integer("group", 1) == 1 && (!node.has_input(2) || node.input(2).count() == 1))
    return multiply_patches(node);
  // float64 holds every such sum exactly.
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
      {"ConvInteger", 10, import_conv_integer,
       "Exact. On the CPU, constant weights in one group take the int8 kernels."},
      {"DequantizeLinear", 10, import_dequantize_linear},
      {"DynamicQuantizeLinear", 11, import_dynamic_quantize_linear},
      {"MatMulInteger", 10, import_matmul_integer,
       "Exact, or rounded as float32 if it is only cast to that. On the CPU, constant weights take the int8 kernels."},
      {"QLinearConv", 10, import_qlinear_conv, "A result that is all but halfway between two steps may take either."},
      {"QLinearMatMul", 10, import_qlinear_matmul, "As QLinearConv."},
      {"QuantizeLinear", 10, import_quantize_linear, "Divides in float32 unless `precision` says otherwise."},
  };
  return {"Quantization", table};
}

}  // namespace ingot::frontend
