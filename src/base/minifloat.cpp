#include "base/minifloat.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace ingot {

Minifloat Minifloat::of(DataType type) {
  switch (type) {
    case DataType::float8e4m3fn: return {3, 7, 0x80, 0x7e, 0x7f};
    case DataType::float8e4m3fnuz: return {3, 8, 0x80, 0x7f, 0x80};
    case DataType::float8e5m2: return {2, 15, 0x80, 0x7b, 0x7e, true};
    case DataType::float8e5m2fnuz: return {2, 16, 0x80, 0x7f, 0x80};
    case DataType::float8e8m0: return {0, 127, 0, 0xfe, 0xff, false, false};
    case DataType::float4e2m1: return {1, 1, 0x8, 0x7, -1};
    default: fail(Code::internal, "{} is not a float of 8 or 4 bits", to_string(type));
  }
}

double Minifloat::decode(int code) const {
  const int magnitude = code & ~sign_bit;
  const double sign = magnitude == code ? 1 : -1;
  if (has_infinity && magnitude == largest_code + 1) return sign * std::numeric_limits<double>::infinity();
  if (code == nan_code || magnitude > largest_code) return std::numeric_limits<double>::quiet_NaN();
  const int exponent = std::max(magnitude >> mantissa_bits, has_subnormals ? 1 : 0);
  const int significand = magnitude - (exponent - 1) * (1 << mantissa_bits);
  return sign * std::ldexp(significand, exponent - bias - mantissa_bits);
}

int Minifloat::encode(double value) const {
  if (std::isnan(value)) return nan_code >= 0 ? nan_code : sign_bit;
  const double magnitude = std::min(std::abs(value), largest());
  const int exponent = std::max(magnitude == 0 ? 0 : std::ilogb(magnitude) + bias, has_subnormals ? 1 : 0);
  const auto significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, bias + mantissa_bits - exponent)));
  const int code = std::max(significand + (exponent - 1) * (1 << mantissa_bits), 0);
  return std::signbit(value) && (code | sign_bit) != nan_code ? code | sign_bit : code;
}

}  // namespace ingot
