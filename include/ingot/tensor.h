#pragma once

#include <ingot/error.h>
#include <ingot/export.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace ingot {

/// Element types, numbered as in ONNX. Those of 4 and 2 bits are packed as there: row-major, from the low bits of each
/// byte up, with only the last byte padded.
enum class DataType {
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  float8e4m3fn = 17,
  float8e4m3fnuz = 18,
  float8e5m2 = 19,
  float8e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4e2m1 = 23,
  float8e8m0 = 24,
  uint2 = 25,
  int2 = 26,
};

INGOT_API std::string to_string(DataType type);

/// The `DataType` of a built-in C++ type.
template <typename T>
constexpr DataType data_type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no DataType matches this type");
  if constexpr (std::is_same_v<T, bool>) {
    return DataType::boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DataType::float32 : DataType::float64;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? DataType::int8 : DataType::uint8;
  } else if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? DataType::int16 : DataType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_signed_v<T> ? DataType::int32 : DataType::uint32;
  } else {
    return std::is_signed_v<T> ? DataType::int64 : DataType::uint64;
  }
}

using Shape = std::vector<int64_t>;

/// A dense, row-major tensor in host memory. Copies share the elements.
class INGOT_API Tensor {
 public:
  /// A float32 tensor with no elements.
  Tensor() = default;
  /// Filled with zeros.
  Tensor(DataType type, Shape shape);
  /// Shares `elements`, which must hold the whole shape and be aligned for the type.
  Tensor(DataType type, Shape shape, std::shared_ptr<void> elements);

  /// Copies `values`.
  template <typename T>
  static Tensor from(Shape shape, const std::vector<T>& values) {
    Tensor tensor(data_type_of<T>(), std::move(shape));
    tensor.expect_count(values.size());
    T* next = tensor.data<T>();
    for (const T value : values) *next++ = value;
    return tensor;
  }

  DataType type() const noexcept { return type_; }
  const Shape& shape() const noexcept { return shape_; }
  int64_t element_count() const noexcept;
  size_t byte_count() const noexcept;

  void* raw_data() noexcept { return elements_.get(); }
  const void* raw_data() const noexcept { return elements_.get(); }

  /// The elements; throws unless `T` is the tensor's type.
  template <typename T>
  T* data() {
    expect_type(data_type_of<T>());
    return static_cast<T*>(raw_data());
  }
  template <typename T>
  const T* data() const {
    expect_type(data_type_of<T>());
    return static_cast<const T*>(raw_data());
  }

  /// The same elements under another shape.
  Tensor reshaped(Shape shape) const;

 private:
  void expect_type(DataType type) const;
  void expect_count(size_t count) const;

  DataType type_ = DataType::float32;
  Shape shape_ = {0};
  std::shared_ptr<void> elements_;
};

}  // namespace ingot
