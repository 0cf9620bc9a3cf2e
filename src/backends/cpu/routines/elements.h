#pragma once

#include <algorithm>
#include "backends/cpu/interpreter/combine.h"
#include "base/data_type.h"

// Single elements of any stored type, for the routines that are not worth vectorising.

namespace ingot::cpu {

/// What elements of type `T` are computed as.
template <typename T>
using Number = std::conditional_t<std::is_integral_v<T>, T, double>;

template <typename T>
Number<T> read_number(const void* elements, int64_t position) {
  if constexpr (std::is_same_v<T, bool>) {
    return static_cast<const uint8_t*>(elements)[position] != 0;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<const T*>(elements)[position];
  } else {
    return static_cast<float>(static_cast<const T*>(elements)[position]);
  }
}

template <typename T>
void write_number(void* elements, int64_t position, Number<T> value) {
  using Source = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  static_cast<T*>(elements)[position] = T(static_cast<Source>(value));
}

/// A run of float32 or 16-bit floats, from element `first` on.
inline void read_floats(DataType type, const void* elements, int64_t first, std::span<float> to) {
  const auto read = [&]<typename T>(T) {
    const T* from = static_cast<const T*>(elements) + first;
    std::transform(from, from + to.size(), to.begin(), [](T x) { return static_cast<float>(x); });
  };
  if (type != DataType::float32) return type == DataType::float16 ? read(Half()) : read(BFloat16());
  std::copy_n(static_cast<const float*>(elements) + first, to.size(), to.begin());
}

inline void write_floats(DataType type, void* elements, int64_t first, std::span<const float> from) {
  const auto write = [&]<typename T>(T) {
    std::transform(from.begin(), from.end(), static_cast<T*>(elements) + first, [](float x) { return T(x); });
  };
  if (type != DataType::float32) return type == DataType::float16 ? write(Half()) : write(BFloat16());
  std::copy(from.begin(), from.end(), static_cast<float*>(elements) + first);
}

/// A dense tensor as lines along one axis.
struct AxisLines {
  int64_t count = 1;
  int64_t length = 0;
  int64_t stride = 1;

  AxisLines(const Shape& shape, int axis) : length(shape[axis]) {
    for (int other = 0; other < std::ssize(shape); ++other) {
      if (other != axis) count *= shape[other];
      if (other > axis) stride *= shape[other];
    }
  }

  int64_t position(int64_t line, int64_t along = 0) const {
    return (line / stride * length + along) * stride + line % stride;
  }
};

}  // namespace ingot::cpu
