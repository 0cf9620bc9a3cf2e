#pragma once

#include "fast_math.cuh"

// Dequantisation and requantisation in the epilogue of an INT8 or FP8 GEMM; see `Epilogue`.

template <typename T>
constexpr bool is_8_bit_integer = is_same<T, i8> || is_same<T, u8>;

/// The accumulator type of tensor cores for operands of type `T`.
template <typename T>
using AccumulatorOf = Choose<is_8_bit_integer<T>, int, float>;

/// Byte `i` of the word minus `zero_point`, an integer from 0 to 255. It permutes the byte into the mantissa of 2^23,
/// which avoids the slow integer-to-float conversion.
INGOT_DEVICE float uint8_minus(u32 word, int i, float zero_point) {
#ifdef INGOT_HOST
  return u8(word >> i * 8) - zero_point;
#else
  const float raised = 0x1p23F + zero_point;
  return bit_cast<float>(__byte_perm(word, bit_cast<u32>(raised), 0x7650 + i)) - raised;
#endif
}

struct QuantParams {
  float residual_scale, residual_zero_point, result_inverse_scale, result_zero_point;

  static INGOT_DEVICE QuantParams read(const float* quant_params) {
    return {quant_params[0], quant_params[1], fast_reciprocal(quant_params[2]), quant_params[3]};
  }

  /// For element `i` of a word of the residual.
  template <typename T, typename Word>
  INGOT_DEVICE float dequantize(Word word, int i) const {
    if constexpr (is_8_bit_integer<T>) {
      constexpr u32 shift = is_same<T, i8> ? 0x80 : 0;
      return uint8_minus(word ^ shift * 0x01010101, i, residual_zero_point + shift) * residual_scale;
    } else {
      const float element = widen(bit_cast<T>(Unsigned<T>(word >> i * 8 * sizeof(T))));
      return sizeof(T) == 1 ? element * residual_scale : element;
    }
  }

  /// Applies the result's scale and zero point, without rounding.
  template <typename T>
  INGOT_DEVICE float requantize(float result) const {
    return sizeof(T) == 1 ? result * result_inverse_scale + (is_8_bit_integer<T> ? result_zero_point : -0.0F) : result;
  }
};

/// Rounds and saturates two values to INT8 or UINT8, and shifts them into the low half of `earlier`.
template <typename T>
INGOT_DEVICE u32 pack_8_bit_integers(float low, float high, u32 earlier) {
#if defined(INGOT_HOST) || __CUDA_ARCH__ < 720
  return earlier << 16 | u32(u8(saturate<T>(high))) << 8 | u8(saturate<T>(low));
#else
  const int a = __float2int_rn(high), b = __float2int_rn(low);
  u32 word;
  if constexpr (is_same<T, i8>) {
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(a), "r"(b), "r"(earlier));
  } else {
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(a), "r"(b), "r"(earlier));
  }
  return word;
#endif
}

/// As `narrow`, but for any type of result. `N` is even.
template <typename T, int N>
INGOT_DEVICE Vector<T, N> round_to(const float (&values)[N]) {
  if constexpr (!is_8_bit_integer<T>) {
    return narrow<T>(values);
  } else if constexpr (N == 2) {
    return bit_cast<Vector<T, 2>>(u16(pack_8_bit_integers<T>(values[0], values[1], 0)));
  } else {
    Vector<u32, N / 4> words;
#pragma unroll
    for (int i = 0; i < N; i += 4) {
      words[i / 4] =
          pack_8_bit_integers<T>(values[i], values[i + 1], pack_8_bit_integers<T>(values[i + 2], values[i + 3], 0));
    }
    return bit_cast<Vector<T, N>>(words);
  }
}
