#pragma once

#include "hopper_ops.cuh"

// The tensor cores of sm_90a. The four warps of a warpgroup multiply tiles in shared memory, asynchronously; each gets
// 16 rows of the sums, in blocks of 8 columns that are laid out as those of `mma`.

/// Describes a tile whose swizzled rows of `span` bytes run along the depth. It starts on a multiple of eight rows'
/// bytes, plus any offset within the first row.
template <int span>
INGOT_DEVICE u64 describe_tile(u32 address) {
  constexpr u64 mode = span == 128 ? 1 : span == 64 ? 2 : 3;
  constexpr u64 eight_rows = 8 * span / 16;
  return mode << 62 | eight_rows << 32 | 1 << 16 | (address & 0x3ffff) >> 4;
}

#ifdef INGOT_HOST
#include "wgmma_twins.h"
#else

/// Comes before each group of products.
INGOT_DEVICE void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

INGOT_DEVICE void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the latest `pending` groups.
template <int pending>
INGOT_DEVICE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving uses of `sums` across this point: it does not know when a product writes them.
template <int count>
INGOT_DEVICE void pin(float (&sums)[count]) {
#pragma unroll
  for (int i = 0; i < count; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

INGOT_DEVICE void pin(Fragment& fragment) {
  asm volatile("" : "+r"(fragment[0]), "+r"(fragment[1]), "+r"(fragment[2]), "+r"(fragment[3])::"memory");
}

// The instruction names every register, so each width has a list that extends the one before.
// clang-format off
#define INGOT_EIGHT(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]), \
                       "+f"(sums[(i) + 4]), "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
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
#define INGOT_SUMS_16 INGOT_EIGHT(0)
#define INGOT_SUMS_32 INGOT_SUMS_16, INGOT_EIGHT(8)
#define INGOT_SUMS_48 INGOT_SUMS_32, INGOT_EIGHT(16)
#define INGOT_SUMS_64 INGOT_SUMS_48, INGOT_EIGHT(24)
#define INGOT_SUMS_80 INGOT_SUMS_64, INGOT_EIGHT(32)
#define INGOT_SUMS_96 INGOT_SUMS_80, INGOT_EIGHT(40)
#define INGOT_SUMS_112 INGOT_SUMS_96, INGOT_EIGHT(48)
#define INGOT_SUMS_128 INGOT_SUMS_112, INGOT_EIGHT(56)
#define INGOT_SUMS_144 INGOT_SUMS_128, INGOT_EIGHT(64)
#define INGOT_SUMS_160 INGOT_SUMS_144, INGOT_EIGHT(72)
#define INGOT_SUMS_176 INGOT_SUMS_160, INGOT_EIGHT(80)
#define INGOT_SUMS_192 INGOT_SUMS_176, INGOT_EIGHT(88)
#define INGOT_SUMS_208 INGOT_SUMS_192, INGOT_EIGHT(96)
#define INGOT_SUMS_224 INGOT_SUMS_208, INGOT_EIGHT(104)
#define INGOT_SUMS_240 INGOT_SUMS_224, INGOT_EIGHT(112)
#define INGOT_SUMS_256 INGOT_SUMS_240, INGOT_EIGHT(120)

#define INGOT_WGMMA_OF(n, type, adds_operand, rest, ...)                                                               \
  asm volatile("{\n .reg .pred adds;\n setp.ne.b32 adds, %" #adds_operand ", 0;\n"                                     \
               " wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" INGOT_NAMES_##n "}, " rest ";\n}" \
               : INGOT_SUMS_##n : "r"(adds), __VA_ARGS__)
#define INGOT_WGMMA_OF_T(n, ...)                                                                                       \
  if constexpr (is_same<T, f16>) INGOT_WGMMA_OF(n, "f16", __VA_ARGS__); else INGOT_WGMMA_OF(n, "bf16", __VA_ARGS__)
// After the width come the numbers of the operands that follow the sums.
#define INGOT_WGMMA(n, i0, i1, i2, i3, i4, i5, i6)                                                                     \
  template <typename T>                                                                                                \
  INGOT_DEVICE void wgmma(float (&sums)[(n) / 2], u64 a, u64 b, int adds) {                                            \
    INGOT_WGMMA_OF_T(n, i0, "%" #i1 ", %" #i2 ", adds, 1, 1, 0, 0", "l"(a), "l"(b));                                   \
  }                                                                                                                    \
  template <typename T, bool by_rows = false>                                                                          \
  INGOT_DEVICE void wgmma(float (&sums)[(n) / 2], const Fragment& a, u64 b, int adds) {                                \
    INGOT_WGMMA_OF_T(n, i0, "{%" #i1 ", %" #i2 ", %" #i3 ", %" #i4 "}, %" #i5 ", adds, 1, 1, %" #i6,                   \
                     "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int(by_rows)));                           \
  }

/// `wgmma<T>(sums, a, b, adds)` starts a 64 x 16 by 16 x n product, which replaces the sums unless it `adds`.
/// `a` is a tile, or this warp's 16 rows as for `mma`. The rows of the tile `b` are the product's columns; with
/// `by_rows` they are the depth instead, and n fills their span.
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
