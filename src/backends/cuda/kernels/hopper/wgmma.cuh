#pragma once

#include "hopper_ops.cuh"

// The tensor cores of sm_90a. The four warps of a warpgroup multiply tiles in shared memory, asynchronously. Each gets
// 16 rows of the accumulators, as fragments of 8 columns that are laid out as those of `mma`.

/// The matrix descriptor of a K-major tile with rows of `swizzle_bytes`. `address` is a multiple of eight rows' bytes,
/// plus any offset within the first row, unless the tile is a part of one that is. Groups of eight rows lie
/// `eight_row_bytes` apart.
template <int swizzle_bytes, int eight_row_bytes = 8 * swizzle_bytes>
INGOT_DEVICE u64 smem_descriptor(u32 address) {
  constexpr u64 mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : 3;
  constexpr u64 eight_rows = eight_row_bytes / 16;
  return mode << 62 | eight_rows << 32 | 1 << 16 | (address & 0x3ffff) >> 4;
}

#ifdef INGOT_HOST
#include "wgmma_emulation.h"
#else

/// Call before each group of `wgmma`s.
INGOT_DEVICE void wgmma_fence() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

INGOT_DEVICE void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the latest `pending` groups.
template <int pending>
INGOT_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving uses of `acc` across this point: it does not know that `wgmma` writes asynchronously.
template <int count>
INGOT_DEVICE void fence_operand(float (&acc)[count]) {
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("" : "+f"(acc[i])::"memory");
}

template <int count>
INGOT_DEVICE void fence_operand(int (&acc)[count]) {
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("" : "+r"(acc[i])::"memory");
}

INGOT_DEVICE void fence_operand(Fragment& fragment) {
  asm volatile("" : "+r"(fragment[0]), "+r"(fragment[1]), "+r"(fragment[2]), "+r"(fragment[3])::"memory");
}

// The instruction names every accumulator register, so each N has a list that extends the one before.
// clang-format off
#define INGOT_EIGHT(c, i) c(acc[i]), c(acc[(i) + 1]), c(acc[(i) + 2]), c(acc[(i) + 3]), \
                          c(acc[(i) + 4]), c(acc[(i) + 5]), c(acc[(i) + 6]), c(acc[(i) + 7])
#define INGOT_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define INGOT_NAMES_32 INGOT_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define INGOT_NAMES_48 INGOT_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define INGOT_NAMES_64 INGOT_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define INGOT_NAMES_80 INGOT_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define INGOT_NAMES_96 INGOT_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define INGOT_NAMES_112 INGOT_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define INGOT_NAMES_128 INGOT_NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define INGOT_NAMES_144 INGOT_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define INGOT_NAMES_160 INGOT_NAMES_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define INGOT_NAMES_176 INGOT_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define INGOT_NAMES_192 INGOT_NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define INGOT_NAMES_208 INGOT_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define INGOT_NAMES_224 INGOT_NAMES_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define INGOT_NAMES_240 INGOT_NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define INGOT_NAMES_256 INGOT_NAMES_240 ", %120, %121, %122, %123, %124, %125, %126, %127"
#define INGOT_ACC_16(c) INGOT_EIGHT(c, 0)
#define INGOT_ACC_32(c) INGOT_ACC_16(c), INGOT_EIGHT(c, 8)
#define INGOT_ACC_48(c) INGOT_ACC_32(c), INGOT_EIGHT(c, 16)
#define INGOT_ACC_64(c) INGOT_ACC_48(c), INGOT_EIGHT(c, 24)
#define INGOT_ACC_80(c) INGOT_ACC_64(c), INGOT_EIGHT(c, 32)
#define INGOT_ACC_96(c) INGOT_ACC_80(c), INGOT_EIGHT(c, 40)
#define INGOT_ACC_112(c) INGOT_ACC_96(c), INGOT_EIGHT(c, 48)
#define INGOT_ACC_128(c) INGOT_ACC_112(c), INGOT_EIGHT(c, 56)
#define INGOT_ACC_144(c) INGOT_ACC_128(c), INGOT_EIGHT(c, 64)
#define INGOT_ACC_160(c) INGOT_ACC_144(c), INGOT_EIGHT(c, 72)
#define INGOT_ACC_176(c) INGOT_ACC_160(c), INGOT_EIGHT(c, 80)
#define INGOT_ACC_192(c) INGOT_ACC_176(c), INGOT_EIGHT(c, 88)
#define INGOT_ACC_208(c) INGOT_ACC_192(c), INGOT_EIGHT(c, 96)
#define INGOT_ACC_224(c) INGOT_ACC_208(c), INGOT_EIGHT(c, 104)
#define INGOT_ACC_240(c) INGOT_ACC_224(c), INGOT_EIGHT(c, 112)
#define INGOT_ACC_256(c) INGOT_ACC_240(c), INGOT_EIGHT(c, 120)

#define INGOT_WGMMA_OF(n, types, c, scale_d_operand, rest, ...)                                                        \
  asm volatile("{\n .reg .pred scale_d;\n setp.ne.b32 scale_d, %" #scale_d_operand ", 0;\n"                            \
               " wgmma.mma_async.sync.aligned.m64n" #n types " {" INGOT_NAMES_##n "}, " rest ";\n}"                    \
               : INGOT_ACC_##n(c) : "r"(scale_d), __VA_ARGS__)
#define INGOT_WGMMA_OF_T(n, ...)                                                                                       \
  if constexpr (is_same<T, f16>) INGOT_WGMMA_OF(n, "k16.f32.f16.f16", "+f", __VA_ARGS__);                              \
  else INGOT_WGMMA_OF(n, "k16.f32.bf16.bf16", "+f", __VA_ARGS__)
// After N come the numbers of the asm operands that follow the accumulators.
#define INGOT_WGMMA(n, i0, i1, i2, i3, i4, i5, i6)                                                                     \
  template <typename T>                                                                                                \
  INGOT_DEVICE void wgmma(float (&acc)[(n) / 2], u64 a, u64 b, int scale_d) {                                          \
    if constexpr (sizeof(T) == 1) {                                                                                    \
      INGOT_WGMMA_OF(n, "k32.f32.e4m3.e4m3", "+f", i0, "%" #i1 ", %" #i2 ", scale_d, 1, 1", "l"(a), "l"(b));           \
    } else if constexpr (sizeof(T) == 4) {                                                                             \
      INGOT_WGMMA_OF(n, "k8.f32.tf32.tf32", "+f", i0, "%" #i1 ", %" #i2 ", scale_d, 1, 1", "l"(a), "l"(b));            \
    } else {                                                                                                           \
      INGOT_WGMMA_OF_T(n, i0, "%" #i1 ", %" #i2 ", scale_d, 1, 1, 0, 0", "l"(a), "l"(b));                              \
    }                                                                                                                  \
  }                                                                                                                    \
  template <typename T>                                                                                                \
  INGOT_DEVICE void wgmma(int (&acc)[(n) / 2], u64 a, u64 b, int scale_d) {                                            \
    if constexpr (is_same<T, i8>) {                                                                                    \
      INGOT_WGMMA_OF(n, "k32.s32.s8.s8", "+r", i0, "%" #i1 ", %" #i2 ", scale_d", "l"(a), "l"(b));                     \
    } else {                                                                                                           \
      INGOT_WGMMA_OF(n, "k32.s32.u8.s8", "+r", i0, "%" #i1 ", %" #i2 ", scale_d", "l"(a), "l"(b));                     \
    }                                                                                                                  \
  }                                                                                                                    \
  template <typename T, bool b_is_n_major = false>                                                                     \
  INGOT_DEVICE void wgmma(float (&acc)[(n) / 2], const Fragment& a, u64 b, int scale_d) {                              \
    INGOT_WGMMA_OF_T(n, i0, "{%" #i1 ", %" #i2 ", %" #i3 ", %" #i4 "}, %" #i5 ", scale_d, 1, 1, %" #i6,                \
                     "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(b_is_n_major)));                      \
  }

/// `wgmma<T>(acc, a, b, scale_d)` issues m64nN, over 32 bytes of K. It adds to `acc` if `scale_d`, else
/// overwrites it. `a` is a descriptor, or this warp's fragment as for `mma`. `b` describes a K-major tile; with
/// `b_is_n_major` the tile is [K, N], and N fills the swizzle width.
INGOT_WGMMA(16, 8, 9, 10, 11, 12, 13, 14)
INGOT_WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
INGOT_WGMMA(48, 24, 25, 26, 27, 28, 29, 30)
INGOT_WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
INGOT_WGMMA(80, 40, 41, 42, 43, 44, 45, 46)
INGOT_WGMMA(96, 48, 49, 50, 51, 52, 53, 54)
INGOT_WGMMA(112, 56, 57, 58, 59, 60, 61, 62)
INGOT_WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
INGOT_WGMMA(144, 72, 73, 74, 75, 76, 77, 78)
INGOT_WGMMA(160, 80, 81, 82, 83, 84, 85, 86)
INGOT_WGMMA(176, 88, 89, 90, 91, 92, 93, 94)
INGOT_WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
INGOT_WGMMA(208, 104, 105, 106, 107, 108, 109, 110)
INGOT_WGMMA(224, 112, 113, 114, 115, 116, 117, 118)
INGOT_WGMMA(240, 120, 121, 122, 123, 124, 125, 126)
INGOT_WGMMA(256, 128, 129, 130, 131, 132, 133, 134)
// clang-format on

#endif
