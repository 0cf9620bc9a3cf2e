#pragma once

#include <ingot/tensor.h>

#include <bit>
#include <concepts>
#include <string>

namespace ingot {

/// One element of any type, held as a double or as an exact integer. A uint64 is held as its bit pattern.
class Scalar {
 public:
  Scalar() = default;
  template <std::integral T>
  Scalar(T value) : bits_(static_cast<int64_t>(value)) {}
  template <std::floating_point T>
  Scalar(T value) : bits_(std::bit_cast<int64_t>(static_cast<double>(value))), is_real_(true) {}

  bool is_real() const { return is_real_; }
  double real() const { return is_real_ ? std::bit_cast<double>(bits_) : static_cast<double>(bits_); }
  /// A real is truncated and saturates; NaN gives 0.
  int64_t integer() const;

  /// The value that an element of `type` would hold: rounded, wrapped, or compared with zero.
  Scalar as(DataType type) const;

  /// Compares representations: NaN equals itself, and 1 is not 1.0.
  bool operator==(const Scalar&) const = default;

 private:
  int64_t bits_ = 0;
  bool is_real_ = false;
};

/// Text that reads back as the same scalar: "3", "3.0", "-inf".
std::string to_string(Scalar scalar);

/// -inf and inf for floats of 16 bits or more; narrower ones saturate.
Scalar lowest_of(DataType type);
Scalar highest_of(DataType type);

Scalar load_scalar(DataType type, const void* elements, int64_t position);
void store_scalar(DataType type, void* elements, int64_t position, Scalar value);

inline Scalar element_at(const Tensor& tensor, int64_t position) {
  return load_scalar(tensor.type(), tensor.raw_data(), position);
}

inline void set_element(Tensor& tensor, int64_t position, Scalar value) {
  store_scalar(tensor.type(), tensor.raw_data(), position, value);
}

}  // namespace ingot
