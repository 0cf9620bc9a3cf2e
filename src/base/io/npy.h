#pragma once

#include "base/io/bytes.h"

namespace ingot {

bool is_npy(std::string_view bytes);
/// Reads every format version, byte order and axis order.
Tensor read_npy(std::string_view bytes);
/// What precedes the elements. NumPy has no bfloat16.
std::string npy_header(DataType type, const Shape& shape);

}  // namespace ingot
