#pragma once

#include <ingot/tensor.h>

#include <span>
#include <string>

namespace ingot {

/// No tensor may be larger: 1 TiB.
constexpr int64_t max_tensor_bytes = int64_t{1} << 40;

/// Throws for a negative size, or a product that overflows.
int64_t element_count(const Shape& shape);
/// Throws beyond `max_tensor_bytes`.
size_t byte_count(DataType type, const Shape& shape);
/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);
/// Steps `position` through `shape` in row-major order. Returns false after the last one.
bool advance(std::span<int64_t> position, const Shape& shape);
/// Keeps `std::advance` from being chosen for a vector.
inline bool advance(Shape& position, const Shape& shape) {
  return advance(std::span<int64_t>(position), shape);
}

/// "1x3x224x224", or "scalar".
std::string shape_text(const Shape& shape);

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace ingot
