#pragma once

#include "import/node_context.h"

namespace ingot::frontend {

/// Both broadcast to the quantised tensor, and the zero point has its type.
struct ScaleAndZeroPoint {
  Array scale;
  Array zero_point;
};

/// With `saturates` unset, a float of 8 bits overflows as in a Cast.
Array quantize(const Array& x, const ScaleAndZeroPoint& params, bool saturates = true);
/// Gives float32.
Array dequantize(const Array& x, const ScaleAndZeroPoint& params);

/// Those by which uint8 spans the values of `x`, and 0.
ScaleAndZeroPoint dynamic_quant_params(const Array& x);
/// As int32. The zero point may be absent, and a vector of them goes along `axis`.
Array minus_zero_point(const Array& x, const Array& zero_point, int axis);
/// Sums in int32, and scales the result to the scales' type. A zero point may be absent, and a vector of parameters
/// goes along the rows of `a` or the columns of `b`.
Array integer_matmul(const Array& a, const ScaleAndZeroPoint& a_params, const Array& b,
                     const ScaleAndZeroPoint& b_params);

/// A vector of parameters goes along `axis` of `x`; any other broadcasts as it is.
Array parameter_along(const Array& parameter, const Array& x, int axis);
/// One parameter for each block along the axis, repeated to the shape of `x`.
Array parameter_by_block(const Array& parameter, const Array& x, int axis, int64_t block);

/// The inputs `scale` and `scale + 1`, for `x`. A zero point that is left out is a 0 of `type`.
ScaleAndZeroPoint quant_params_at(NodeContext& node, size_t scale, const Array& x, DataType type, int axis = -1);
/// Dequantises the input `position` by the scale and zero point in the next two inputs.
Array dequantized_input(NodeContext& node, size_t position, int axis = -1);
/// Quantises `y` by the inputs `scale` and `scale + 1`. Without a zero point, it takes the type of the input `like`.
Array quantized_output(NodeContext& node, const Array& y, size_t scale, size_t like = 0, int axis = -1);
/// Dequantises the int32 input `position`. Its scale, along its last axis, is the product of the two scale inputs.
Array dequantized_bias(NodeContext& node, size_t position, size_t first_scale, size_t second_scale);

}  // namespace ingot::frontend
