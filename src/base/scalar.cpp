#include "base/scalar.h"

#include <cmath>
#include <limits>

#include "base/data_type.h"
#include "base/minifloat.h"

namespace ingot {
namespace {

Scalar load_coded(DataType type, const uint8_t* bytes, int64_t position) {
  const int bits = bits_of(type);
  const int code = bytes[position * bits / 8] >> (position * bits % 8) & ((1 << bits) - 1);
  if (is_float(type)) return Minifloat::of(type).decode(code);
  return is_unsigned(type) || code < 1 << (bits - 1) ? code : code - (1 << bits);
}

void store_coded(DataType type, uint8_t* bytes, int64_t position, Scalar value) {
  const int bits = bits_of(type);
  const int64_t shift = position * bits % 8;
  const uint64_t mask = ((1U << bits) - 1) << shift;
  const uint64_t code = is_float(type) ? Minifloat::of(type).encode(value.real()) : value.integer();
  uint8_t& byte = bytes[position * bits / 8];
  byte = static_cast<uint8_t>((byte & ~mask) | (code << shift & mask));
}

}  // namespace

int64_t Scalar::integer() const {
  if (!is_real_) return bits_;
  const double value = real();
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  if (value <= -0x1p63) return std::numeric_limits<int64_t>::min();
  return static_cast<int64_t>(value);
}

Scalar Scalar::as(DataType type) const {
  alignas(8) std::byte element[8] = {};
  store_scalar(type, element, 0, *this);
  return load_scalar(type, element, 0);
}

std::string to_string(Scalar scalar) {
  if (!scalar.is_real()) return std::to_string(scalar.integer());
  std::string text = fmt::format("{}", scalar.real());
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

Scalar lowest_of(DataType type) {
  if (is_float(type)) return -highest_of(type).real();
  return is_integer(type) && !is_unsigned(type) ? -highest_of(type).integer() - 1 : 0;
}

Scalar highest_of(DataType type) {
  if (is_float(type))
    return size_of(type) == 1 ? Minifloat::of(type).largest() : std::numeric_limits<double>::infinity();
  if (type == DataType::boolean) return true;
  return ~uint64_t{0} >> (64 - bits_of(type) + (is_unsigned(type) ? 0 : 1));
}

Scalar load_scalar(DataType type, const void* elements, int64_t position) {
  if (is_coded(type)) return load_coded(type, static_cast<const uint8_t*>(elements), position);
  return visit_type(type, [&]<typename T>(T) -> Scalar {
    if constexpr (std::is_same_v<T, bool>) {
      return static_cast<const uint8_t*>(elements)[position] != 0;  // Users' bytes may hold more than 0 and 1.
    } else if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<const T*>(elements)[position];
    } else {
      return static_cast<float>(static_cast<const T*>(elements)[position]);
    }
  });
}

void store_scalar(DataType type, void* elements, int64_t position, Scalar value) {
  if (is_coded(type)) return store_coded(type, static_cast<uint8_t*>(elements), position, value);
  visit_type(type, [&]<typename T>(T) {
    T& element = static_cast<T*>(elements)[position];
    if constexpr (std::is_same_v<T, bool>) {
      element = value.real() != 0;
    } else if constexpr (std::is_integral_v<T>) {
      const bool needs_top_bit = std::is_same_v<T, uint64_t> && value.real() >= 0x1p63 && value.real() < 0x1p64;
      element = value.is_real() && needs_top_bit ? static_cast<T>(value.real()) : static_cast<T>(value.integer());
    } else if constexpr (std::is_floating_point_v<T>) {
      element = value.is_real() ? static_cast<T>(value.real()) : static_cast<T>(value.integer());
    } else {
      element = T(static_cast<float>(value.real()));
    }
  });
}

}  // namespace ingot
