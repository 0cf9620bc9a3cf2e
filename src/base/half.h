#pragma once

#include <bit>
#include <cstdint>

namespace ingot {

constexpr float largest_half = 65504;
/// The smallest magnitude that rounds to infinity.
constexpr float half_overflow = 65520;

/// IEEE binary16, as storage. Conversion rounds to nearest even.
struct Half {
  uint16_t bits = 0;

  Half() = default;
  explicit Half(float value) {
    const auto sign = static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16 & 0x8000);
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    if (magnitude >= 0x47800000) {  // 65536 or more, or NaN.
      bits = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {  // Subnormal: after adding 0.5, a float's ulp equals a half's.
      bits = static_cast<uint16_t>(std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F));
    } else {
      bits = static_cast<uint16_t>((magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13);
    }
    bits |= sign;
  }

  explicit operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x8000) << 16;
    const uint32_t magnitude = bits & 0x7fff;
    if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
    if (magnitude >= 0x0400) return std::bit_cast<float>(sign | ((magnitude << 13) + 0x38000000));
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
};

/// The upper half of a float, as storage. Conversion rounds to nearest even.
struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7fffffff) > 0x7f800000;
    bits = static_cast<uint16_t>((is_nan ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16);
  }

  explicit operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

/// ONNX's float8e4m3fn, as storage. Conversion rounds to nearest even, and saturates: there is no infinity.
struct Float8 {
  static constexpr float largest = 448;

  uint8_t bits = 0;

  Float8() = default;
  explicit Float8(float value) {
    const auto sign = static_cast<uint8_t>(std::bit_cast<uint32_t>(value) >> 24 & 0x80);
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    if (magnitude >= std::bit_cast<uint32_t>(largest)) {
      bits = magnitude > 0x7f800000 ? 0x7f : 0x7e;
    } else if (magnitude < 0x3c800000) {  // Subnormal: after adding 2^14, a float's ulp equals this type's.
      bits = static_cast<uint8_t>(std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0x1p14F));
    } else {
      bits = static_cast<uint8_t>((magnitude - 0x3c000000 + 0x7ffff + (magnitude >> 20 & 1)) >> 20);
    }
    bits |= sign;
  }

  explicit operator float() const {
    const uint32_t sign = static_cast<uint32_t>(bits & 0x80) << 24;
    const uint32_t magnitude = bits & 0x7f;
    if (magnitude == 0x7f) return std::bit_cast<float>(sign | 0x7fc00000);
    if (magnitude >= 8) return std::bit_cast<float>(sign | ((magnitude << 20) + 0x3c000000));
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-9F));
  }
};

}  // namespace ingot
