#pragma once

#include "prelude.cuh"

// Detection of float16 overflow. A thread tracks the largest magnitude that it stores and reports once, at its end, so
// no store needs a branch. `faults` and `code` are a `FaultSlot`.

/// Keeps the code of the first launch that overflows.
INGOT_DEVICE void raise_overflow(int* faults, int code) {
  volatile int* word = faults + 1;
  if (*word == 0) *word = code;
}

/// Watches values before they are rounded.
struct OverflowWatch {
  int* faults;
  int code;
  float largest = 0;

  INGOT_DEVICE ~OverflowWatch() {
    if (largest >= 65520) raise_overflow(faults, code);
  }

  /// A value that is infinite already is no overflow: the FMA makes it NaN, which `fmaxf` ignores.
  INGOT_DEVICE float see(float value) {
    largest = fmaxf(largest, fabsf(fmaf(value, 0, value)));
    return value;
  }
};

/// Watches packed pairs of rounded values for infinities, at an eighth of the cost of `OverflowWatch`.
struct InfinityWatch {
  int* faults;
  int code;
  u32 largest = 0;

  INGOT_DEVICE ~InfinityWatch() {
    if (((largest + 0x04000400) & 0x80008000) != 0) raise_overflow(faults, code);
  }

  INGOT_DEVICE void see(u32 pair) {
#if __CUDA_ARCH__ >= 800
    asm("{.reg .b32 magnitudes; abs.f16x2 magnitudes, %1; max.f16x2 %0, %0, magnitudes;}" : "+r"(largest) : "r"(pair));
#else
    if ((pair & 0x7fff) == 0x7c00 || (pair & 0x7fff0000) == 0x7c000000) largest = 0x7c00;
#endif
  }
};

/// The pair, with NaN (which the watch ignores) wherever an addend, such as a mask, was infinite already.
INGOT_DEVICE u32 unless_infinite(u32 pair, u32 addends) {
#ifdef INGOT_HOST
  return pair | ((addends & 0x7c00) == 0x7c00 ? 0x7fff : 0) | ((addends & 0x7c000000) == 0x7c000000 ? 0x7fff0000 : 0);
#else
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(pair) : "r"(addends), "r"(0));
  return pair;
#endif
}
