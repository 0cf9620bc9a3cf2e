#include "base/shape.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"

namespace ingot {

int64_t element_count(const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail(Code::invalid_argument, "the shape {} has a negative size", shape_text(shape));
  }
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) {
      fail(Code::out_of_memory, "the shape {} is too large", shape_text(shape));
    }
  }
  return count;
}

size_t byte_count(DataType type, const Shape& shape) {
  const int64_t count = element_count(shape);
  const auto width = static_cast<int64_t>(size_of(type));
  if (count > max_tensor_bytes / width) {
    fail(Code::out_of_memory, Remedy{"check the sizes"}, "a {} tensor of {} is too large: the limit is {}",
         to_string(type), shape_text(shape), bytes_text(max_tensor_bytes));
  }
  return (count * bits_of(type) + 7) / 8;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  uint64_t stride = 1;  // Unsigned: the other sizes of an empty tensor may overflow.
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= shape[axis];
  }
  return strides;
}

bool advance(std::span<int64_t> position, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

std::string shape_text(const Shape& shape) {
  return shape.empty() ? "scalar" : join(shape, "x", [](int64_t size) { return std::to_string(size); });
}

}  // namespace ingot
