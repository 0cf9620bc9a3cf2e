#pragma once

#include "prelude.cuh"

// Approximations whose errors are far below the rounding of a 16-bit float.

constexpr float log2_e = 1.44269504F;

INGOT_DEVICE float minus_infinity() {
  return bit_cast<float>(0xff800000U);
}

INGOT_DEVICE float fast_exp2(float x) {
#ifdef INGOT_HOST
  return exp2f(x);
#else
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
#endif
}

INGOT_DEVICE float fast_reciprocal(float x) {
#ifdef INGOT_HOST
  return 1 / x;
#else
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
#endif
}

INGOT_DEVICE float fast_sigmoid(float x) {
  return fast_reciprocal(1 + fast_exp2(-log2_e * x));
}

/// Within 1e-6 of the erf form. The polynomial is a minimax fit to the logarithm of the normal distribution's tail.
INGOT_DEVICE float fast_gelu(float x) {
  const float t = fabsf(x);
  const float slope =
      (((-4.91609634e-4F * t + 7.2238749e-3F) * t - 5.2209444e-2F) * t - 0.459531799F) * t - 1.15102274F;
  const float tail = fast_exp2(slope * t - 1);
  return x * (x < 0 ? tail : 1 - tail);
}

/// The larger of the two, or NaN if `x` is.
INGOT_DEVICE float at_least(float x, float bound) {
#if __CUDA_ARCH__ >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(x), "f"(bound));
  return result;
#else
  return x < bound ? bound : x;
#endif
}
