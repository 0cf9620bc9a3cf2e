#pragma once

#include "warp_ops.cuh"

// Decodes the weights of an `op::Linear`, in registers.

/// Eight neighbouring weights as they are stored.
template <typename P>
using Octet = Vector<u32, P::bits / 4>;

template <typename P>
INGOT_DEVICE float weight_of(const P& p, const Octet<P>& octet, int i, float scale, u32 zero_point) {
  if constexpr (P::has_codebook) {
    return p.codebook[octet[0] >> 4 * i & 15] * scale;
  } else if constexpr (is_same<typename P::Code, u8>) {
    const u32 code = octet[i * P::bits / 32] >> i * P::bits % 32 & ((1 << P::bits) - 1);
    // As the low bits of 2^23, which is faster than a conversion.
    return (bit_cast<float>(0x4b000000 | code) - bit_cast<float>(0x4b000000 | zero_point)) * scale;
  } else {
    return widen(bit_cast<Vector<typename P::Code, 8>>(octet)[i]) * scale;
  }
}

/// `a * b + c`, on pairs of 16-bit floats.
template <typename T>
INGOT_DEVICE u32 fma_pairs(u32 a, u32 b, u32 c) {
#ifdef INGOT_HOST
  const auto at = [](u32 pair, int i) { return widen(T{u16(pair >> 16 * i)}); };
  return pack<T>(at(a, 0) * at(b, 0) + at(c, 0), at(a, 1) * at(b, 1) + at(c, 1));
#else
  if constexpr (is_same<T, f16>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
#endif
}

/// `word & mask | base`, which the compiler would make two instructions of.
INGOT_DEVICE u32 masked_into(u32 word, u32 mask, u32 base) {
#ifdef INGOT_HOST
  return (word & mask) | base;
#else
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(base));
  return word;
#endif
}

/// The weights as pairs of 16-bit floats. Those of 4 bits come as (0, 4), (1, 5), (2, 6) and (3, 7).
template <typename P>
INGOT_DEVICE Fragment weight_pairs(const P& p, const Octet<P>& octet, float scale, u32 zero_point) {
  using T = typename P::Result;
  Fragment pairs;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (P::bits == 16) {
      pairs[i] = octet[i];
    } else if constexpr (P::bits == 8 || P::has_codebook) {
      const int low = P::bits == 8 ? 2 * i : i, high = P::bits == 8 ? low + 1 : low + 4;
      pairs[i] = pack<T>(weight_of(p, octet, low, scale, zero_point), weight_of(p, octet, high, scale, zero_point));
    } else {
      // Each code becomes the low bits of a number whose ulp is 1. An f16 has room for a byte, which saves two shifts.
      constexpr bool is_f16 = is_same<T, f16>;
      constexpr u32 base = is_f16 ? 0x64006400 : 0x43004300, one = is_f16 ? 0x3c003c00 : 0x3f803f80, signs = 0x80008000;
      const int up = is_f16 ? i % 2 * 4 : 0;
      const u32 lower_exponent = up * 0x04000400;
      const u32 codes = masked_into(octet[0] >> (4 * i - up), 0x000f000f << up, base);
      const u32 offset = (zero_point << up) * 0x10001 + ((base - lower_exponent) | signs);
      pairs[i] = fma_pairs<T>(fma_pairs<T>(codes, one - lower_exponent, offset), pack<T>(scale, scale), signs);
    }
  }
  return pairs;
}

/// Eight elements of x, in the order of `weight_pairs`.
template <typename P>
INGOT_DEVICE Fragment in_weights_order(const Fragment& words) {
  if constexpr (P::bits != 4) return words;
  const auto lows = [&](int i) { return (words[i] & 0xffff) | words[i + 2] << 16; };
  const auto highs = [&](int i) { return words[i] >> 16 | (words[i + 2] & 0xffff0000); };
  return {{lows(0), highs(0), lows(1), highs(1)}};
}
