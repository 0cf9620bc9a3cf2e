#pragma once

#include "import/call.h"

namespace ingot::frontend {

/// The steps that quantised numbers count. Both broadcast to the tensor, and the zero point has its type.
struct Grid {
  Array scale;
  Array zero_point;
};

/// With `saturates` unset, a float of 8 bits overflows as in a Cast.
Array quantize(const Array& x, const Grid& grid, bool saturates = true);
/// Gives float32.
Array dequantize(const Array& x, const Grid& grid);

/// A vector of parameters goes along `axis` of `x`; any other broadcasts as it is.
Array parameter_along(const Array& parameter, const Array& x, int axis);
/// One parameter for each block along the axis, repeated to the shape of `x`.
Array parameter_by_block(const Array& parameter, const Array& x, int axis, int64_t block);

/// The inputs `scale` and `scale + 1`, for `x`. A zero point that is left out is a 0 of `type`.
Grid grid_at(Call& node, size_t scale, const Array& x, DataType type, int axis = -1);
/// The input `position`, by the grid that follows it.
Array dequantized_input(Call& node, size_t position, int axis = -1);
/// `y` on the grid at the input `scale`. Without a zero point, it takes the type of the input `like`.
Array quantized_output(Call& node, const Array& y, size_t scale, size_t like = 0, int axis = -1);
/// The int32 input `position`, which counts steps of the product of two scales along its last axis.
Array dequantized_bias(Call& node, size_t position, size_t first_scale, size_t second_scale);

}  // namespace ingot::frontend
