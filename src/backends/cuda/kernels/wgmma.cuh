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

// The instruction names every register, so each width has a list that extends the one before.
// clang-format off
#define INGOT_EIGHT(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]), \
                       "+f"(sums[(i) + 4]), "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
#define INGOT_NAMES_16 "%3, %4, %5, %6, %7, %8, %9, %10"
#define INGOT_NAMES_32 INGOT_NAMES_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define INGOT_NAMES_48 INGOT_NAMES_32 ", %19, %20, %21, %22, %23, %24, %25, %26"
#define INGOT_NAMES_64 INGOT_NAMES_48 ", %27, %28, %29, %30, %31, %32, %33, %34"
#define INGOT_NAMES_80 INGOT_NAMES_64 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define INGOT_NAMES_96 INGOT_NAMES_80 ", %43, %44, %45, %46, %47, %48, %49, %50"
#define INGOT_NAMES_112 INGOT_NAMES_96 ", %51, %52, %53, %54, %55, %56, %57, %58"
#define INGOT_NAMES_128 INGOT_NAMES_112 ", %59, %60, %61, %62, %63, %64, %65, %66"
#define INGOT_NAMES_144 INGOT_NAMES_128 ", %67, %68, %69, %70, %71, %72, %73, %74"
#define INGOT_NAMES_160 INGOT_NAMES_144 ", %75, %76, %77, %78, %79, %80, %81, %82"
#define INGOT_NAMES_176 INGOT_NAMES_160 ", %83, %84, %85, %86, %87, %88, %89, %90"
#define INGOT_NAMES_192 INGOT_NAMES_176 ", %91, %92, %93, %94, %95, %96, %97, %98"
#define INGOT_NAMES_208 INGOT_NAMES_192 ", %99, %100, %101, %102, %103, %104, %105, %106"
#define INGOT_NAMES_224 INGOT_NAMES_208 ", %107, %108, %109, %110, %111, %112, %113, %114"
#define INGOT_NAMES_240 INGOT_NAMES_224 ", %115, %116, %117, %118, %119, %120, %121, %122"
#define INGOT_NAMES_256 INGOT_NAMES_240 ", %123, %124, %125, %126, %127, %128, %129, %130"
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

#define INGOT_WGMMA_OF(n, type)                                                                       \
  asm volatile("{\n .reg .pred adds;\n setp.ne.b32 adds, %2, 0;\n"                                    \
               " wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" INGOT_NAMES_##n  \
               "}, %0, %1, adds, 1, 1, 0, 0;\n}" : "+l"(a), "+l"(b), "+r"(adds), INGOT_SUMS_##n)
#define INGOT_WGMMA(n)                                                                                \
  template <typename T>                                                                               \
  INGOT_DEVICE void wgmma(float (&sums)[(n) / 2], u64 a, u64 b, int adds) {                           \
    if constexpr (is_same<T, f16>) INGOT_WGMMA_OF(n, "f16"); else INGOT_WGMMA_OF(n, "bf16");          \
  }

/// `wgmma<T>(sums, a, b, adds)` starts the product of 64 x 16 of `a` and the transpose of n x 16 of `b`.
/// It replaces the sums unless it `adds`.
INGOT_WGMMA(16) INGOT_WGMMA(32) INGOT_WGMMA(48) INGOT_WGMMA(64) INGOT_WGMMA(96)
INGOT_WGMMA(128) INGOT_WGMMA(160) INGOT_WGMMA(192) INGOT_WGMMA(256)
// clang-format on

#endif
