#pragma once

#include "prelude.cuh"

/// Tells the host if a finite value is too large for float16. It does so when it ends, so that watching takes no
/// branch.
struct OverflowWatch {
  int* faults;  ///< The words of a `FaultSlot`.
  int code;
  float largest = 0;

  INGOT_DEVICE OverflowWatch(int* faults, int code) : faults(faults), code(code) {}
  INGOT_DEVICE ~OverflowWatch() {
    if (largest >= 65520) raise();
  }

  /// An infinity times 0 is NaN, which `fmaxf` ignores.
  INGOT_DEVICE float see(float value) {
    largest = fmaxf(largest, fabsf(fmaf(value, 0, value)));
    return value;
  }

  /// The first launch to overflow is the one to blame.
  INGOT_DEVICE void raise() const {
    volatile int* word = faults + 1;
    if (*word == 0) *word = code;
  }
};

/// A first test on pairs of f16, at a fraction of the cost of watching each value. It errs towards true.
template <int N>
INGOT_DEVICE bool may_hold_infinity(const Vector<u32, N>& pairs) {
#if __CUDA_ARCH__ >= 800
  u32 largest = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    asm("{.reg .b32 magnitudes; abs.f16x2 magnitudes, %1; max.f16x2 %0, %0, magnitudes;}"
        : "+r"(largest)
        : "r"(pairs[i]));
  }
  return ((largest + 0x04000400) & 0x80008000) != 0;
#else
  u32 carries = 0;  // Out of an exponent of all ones.
#pragma unroll
  for (int i = 0; i < N; ++i) carries |= (pairs[i] & 0x7fff7fff) + 0x04000400;
  return (carries & 0x80008000) != 0;
#endif
}
