#include "import/quantization.h"

#include <algorithm>

#include "graph/inspect.h"
#include "import/array/coded.h"

namespace ingot::frontend {
namespace {

Array scales_for(const Array& x, const ScaleAndZeroPoint& params) {
  return broadcast_to(x.emitter().simplified(cast(params.scale, DataType::float32)), x.shape());
}

bool is_softmax(const Array& x) {
  Value source = x.value();
  while (is_reshape(source)) source = source.input(0);
  return source.as<op::Softmax>() != nullptr;
}

}  // namespace

Array quantize(const Array& x, const ScaleAndZeroPoint& params, bool saturates) {
  const DataType type = params.zero_point.model_type();
  const Array real = is_float(x.type()) ? x : cast(x, DataType::float32);
  const Array zero_point = broadcast_to(params.zero_point, x.shape());
  if (is_float(type) && size_of(type) == 1 && (is_coded(type) || !saturates)) {
    const Array scaled = cast(real, DataType::float32) / scales_for(x, params);
    return cast_with_options(scaled + cast(zero_point, DataType::float32), type, {saturates});
  }
  Emitter& emitter = x.emitter();
  const Array y =
      emitter.wrap(emitter.builder().quantize(real.value(), scales_for(x, params).value(), zero_point.value()));
  return is_coded(type) ? clamp(y, lowest_of(type), highest_of(type)).as_model_type(type) : y;
}

Array dequantize(const Array& x, const ScaleAndZeroPoint& params) {
  if (x.model_type() != params.zero_point.model_type()) {
    fail_validation("its zero point is {}, not {}", to_string(params.zero_point.model_type()),
                    to_string(x.model_type()));
  }
  const Array zero_point = broadcast_to(params.zero_point, x.shape());
  if (is_coded(x.model_type()) && is_float(x.type())) return (x - zero_point) * scales_for(x, params);
  Emitter& emitter = x.emitter();
  return emitter.wrap(emitter.builder().dequantize(x.value(), scales_for(x, params).value(), zero_point.value()));
}

ScaleAndZeroPoint dynamic_quant_params(const Array& x) {
  // Rows first: they run in parallel, and in the kernel that computes x.
  const auto extreme = [&](Reduction reduction) {
    const Array by_row = reduce(x, reduction, axis_range(std::max(x.rank() - 1, 0), x.rank()));
    return sole_element(reduce(by_row, reduction, axis_range(0, x.rank())));
  };
  // Attention's weights are large, and are worth the pass that this saves.
  const Array low = is_softmax(x) ? x.emitter().full(x.type(), {}, 0) : minimum(extreme(Reduction::min), 0);
  const Array high = maximum(extreme(Reduction::max), 0);
  const Array scale = where(equal(low, high), 1, high - low) / 255;
  return {scale, quantize(-low, {scale, x.emitter().full(DataType::uint8, {}, 0)})};
}

Array minus_zero_point(const Array& x, const Array& zero_point, int axis) {
  const Array wide = cast(x, DataType::int32);
  return zero_point ? wide - cast(parameter_along(zero_point, wide, axis), DataType::int32) : wide;
}

Array integer_matmul(const Array& a, const ScaleAndZeroPoint& a_params, const Array& b,
                     const ScaleAndZeroPoint& b_params) {
  const Array rows = minus_zero_point(a, a_params.zero_point, -2);
  const Array sums = matmul(rows, minus_zero_point(b, b_params.zero_point, -1));
  const Array scale =
      promoted(parameter_along(a_params.scale, sums, -2)) * promoted(parameter_along(b_params.scale, sums, -1));
  return cast(cast(sums, scale.type()) * scale, a_params.scale.type());
}

Array parameter_along(const Array& parameter, const Array& x, int axis) {
  if (parameter.count() == 1) return sole_element(parameter).as_model_type(parameter.model_type());
  if (parameter.rank() != 1) return parameter;
  return placed_at(parameter, normalize_axis(axis, x.rank()), x.rank()).as_model_type(parameter.model_type());
}

Array parameter_by_block(const Array& parameter, const Array& x, int axis, int64_t block) {
  const Array blocks =
      conformed(parameter, with_dim(x.shape(), axis, ceil_div(x.dim(axis), block)), "it needs one scale a block");
  Position source = identity_position(x.shape());
  source[axis] = floor_div(source[axis], block);
  return reindex(blocks, x.shape(), {source}).as_model_type(parameter.model_type());
}

ScaleAndZeroPoint quant_params_at(NodeContext& node, size_t scale, const Array& x, DataType type, int axis) {
  const Array zero_point = node.has_input(scale + 1) ? node.input(scale + 1) : node.emitter().full(type, {}, 0);
  return {parameter_along(node.input(scale), x, axis), parameter_along(zero_point, x, axis)};
}

Array dequantized_input(NodeContext& node, size_t position, int axis) {
  const Array x = node.input(position);
  return dequantize(x, quant_params_at(node, position + 1, x, x.model_type(), axis));
}

Array quantized_output(NodeContext& node, const Array& y, size_t scale, size_t like, int axis) {
  return quantize(y, quant_params_at(node, scale, y, node.input(like).model_type(), axis));
}

Array dequantized_bias(NodeContext& node, size_t position, size_t first_scale, size_t second_scale) {
  const Array bias = node.input(position);
  const auto scale = [&](size_t input) {
    return cast(parameter_along(node.input(input), bias, -1), DataType::float32);
  };
  return cast(bias, DataType::float32) * (scale(first_scale) * scale(second_scale));
}

}  // namespace ingot::frontend
