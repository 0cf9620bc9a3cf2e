#include "import/operators.h"
#include "import/window.h"

namespace ingot::frontend {
namespace {

/// A scale or a zero point, for the whole of `x`, by axis or by block, in a shape that broadcasts to `x`.
Array spread_parameter(Call& node, const Array& parameter, const Array& x) {
  const int64_t block = node.integer("block_size", 0);
  if (parameter.count() == 1) return sole_element(parameter);
  const int axis = node.axis(x.rank(), 1);
  if (block <= 0) return broadcast_to(placed_at(parameter, axis, x.rank()), x.shape());
  const Array blocks =
      conformed(parameter, with_dim(x.shape(), axis, ceil_div(x.dim(axis), block)), "it needs one scale a block");
  Position source = identity_position(x.shape());
  source[axis] = floor_div(source[axis], block);
  return reindex(blocks, x.shape(), {source});
}

/// The scale and the zero point broadcast to `x`.
Array quantize(const Array& x, const Array& scale, const Array& zero_point) {
  Emitter& emitter = x.emitter();
  const Array real = is_float(x.type()) ? x : cast(x, DataType::float32);
  const Array scales = broadcast_to(emitter.simplified(cast(scale, DataType::float32)), x.shape());
  return emitter.wrap(
      emitter.builder().quantize(real.value(), scales.value(), broadcast_to(zero_point, x.shape()).value()));
}

Array dequantize(const Array& x, const Array& scale, const Array& zero_point) {
  Emitter& emitter = x.emitter();
  const Array scales = broadcast_to(emitter.simplified(cast(scale, DataType::float32)), x.shape());
  return emitter.wrap(
      emitter.builder().dequantize(x.value(), scales.value(), broadcast_to(zero_point, x.shape()).value()));
}

Array quantized(const Array& steps, const Array& zero_point) {
  return quantize(steps, steps.emitter().full(DataType::float32, {}, 1), zero_point);
}

DataType stated_type(Call& node, const std::string& name, DataType preset) {
  return node.integer(name, 0) == 0 ? preset : node.data_type(name);
}

Outputs import_quantize_linear(Call& node) {
  const Array x = node.input(0);
  const Array zero_point = node.has_input(2)
                               ? spread_parameter(node, node.input(2), x)
                               : node.emitter().full(stated_type(node, "output_dtype", DataType::uint8), {}, 0);
  const Array scale = spread_parameter(node, node.input(1), x);
  const DataType precision = stated_type(node, "precision", DataType::float32);
  if (precision != DataType::float32) return quantized(cast(x, precision) / cast(scale, precision), zero_point);
  return quantize(x, scale, zero_point);
}

Outputs import_dequantize_linear(Call& node) {
  const Array x = node.input(0), scale = node.input(1);
  const Array zero_point =
      node.has_input(2) ? spread_parameter(node, node.input(2), x) : node.emitter().full(x.type(), {}, 0);
  return cast(dequantize(x, spread_parameter(node, scale, x), zero_point),
              stated_type(node, "output_dtype", scale.type()));
}

Outputs import_dynamic_quantize_linear(Call& node) {
  const Array x = node.input(0);
  const auto extreme = [&](Reduction reduction) { return sole_element(reduce(x, reduction, axis_range(0, x.rank()))); };
  const Array low = minimum(extreme(Reduction::min), 0), high = maximum(extreme(Reduction::max), 0);
  const Array scale = where(equal(low, high), 1, high - low) / 255;
  const Array zero_point = quantized(-low / scale, node.emitter().full(DataType::uint8, {}, 0));
  return {quantize(x, scale, zero_point), scale, zero_point};
}

/// A vector of parameters goes along `axis` of `x`; any other broadcasts as it is.
Array parameter_along(const Array& parameter, const Array& x, int axis) {
  if (parameter.count() == 1) return sole_element(parameter);
  return parameter.rank() == 1 ? placed_at(parameter, normalize_axis(axis, x.rank()), x.rank()) : parameter;
}

/// Input `position`, less its zero point, as int32.
Array centered_input(Call& node, size_t position, size_t zero_point, int axis) {
  const Array x = cast(node.input(position), DataType::int32);
  return node.has_input(zero_point) ? x - cast(parameter_along(node.input(zero_point), x, axis), DataType::int32) : x;
}

/// Through float64, which holds every such sum exactly.
Array convolve_integers(Call& node, const Array& x, const Array& weights) {
  const Window window = read_window(node, spatial_dims(weights), spatial_dims(x));
  const Array sums =
      convolve(cast(x, DataType::float64), cast(weights, DataType::float64), {}, window, node.integer("group", 1));
  return cast(sums, DataType::int32);
}

Outputs import_matmul_integer(Call& node) {
  return matmul(centered_input(node, 0, 2, -2), centered_input(node, 1, 3, -1));
}

Outputs import_conv_integer(Call& node) {
  return convolve_integers(node, centered_input(node, 0, 2, 1), centered_input(node, 1, 3, 0));
}

/// From int32 sums to the output's grid. The two operands' scales go along these axes of the sums.
Array requantized(Call& node, const Array& sums, int first_axis, int second_axis) {
  const auto scale = [&](size_t position, int axis) {
    return cast(parameter_along(node.input(position), sums, axis), DataType::float32);
  };
  const Array factor = scale(1, first_axis) * scale(4, second_axis) / scale(6, first_axis);
  return quantized(cast(sums, DataType::float32) * factor, parameter_along(node.input(7), sums, first_axis));
}

Outputs import_qlinear_matmul(Call& node) {
  return requantized(node, matmul(centered_input(node, 0, 2, -2), centered_input(node, 3, 5, -1)), -2, -1);
}

Outputs import_qlinear_conv(Call& node) {
  const Array sums = convolve_integers(node, centered_input(node, 0, 2, 1), centered_input(node, 3, 5, 0));
  return requantized(node, node.has_input(8) ? sums + placed_at(node.input(8), 1, sums.rank()) : sums, 1, 1);
}

}  // namespace

Family quantization_operators() {
  static constexpr Operator table[] = {
      {"ConvInteger", 10, import_conv_integer, "Exact, but runs on no int8 kernel; nor do the other three products."},
      {"DequantizeLinear", 10, import_dequantize_linear},
      {"DynamicQuantizeLinear", 11, import_dynamic_quantize_linear},
      {"MatMulInteger", 10, import_matmul_integer},
      {"QLinearConv", 10, import_qlinear_conv},
      {"QLinearMatMul", 10, import_qlinear_matmul},
      {"QuantizeLinear", 10, import_quantize_linear},
  };
  return {"Quantization", table};
}

}  // namespace ingot::frontend
