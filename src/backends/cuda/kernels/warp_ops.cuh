#pragma once

#include "prelude.cuh"

// `cp.async`, `ldmatrix` and `mma.sync`, as sm_80 has them. For sm_75 they are made from its smaller `mma` shapes and
// from plain loads. A `u32` address is one in shared memory.
//
// In a 16 x 8 accumulator fragment, lane l holds rows l / 4 (elements 0, 1) and l / 4 + 8 (elements 2, 3), at columns 2
// * (l % 4) and the next.

/// Four 8 x 8 matrices of 16-bit elements. Of each, lane l holds row l / 4, columns 2 * (l % 4) and the next.
using Fragment = Vector<u32, 4>;

INGOT_DEVICE int lane_index() {
  return threadIdx.x % 32;
}

/// The shuffle shows the compiler that the result is the same in every lane.
INGOT_DEVICE int warp_index() {
  return shuffle(int(threadIdx.x / 32), 0);
}

template <typename T>
INGOT_DEVICE T* shared_at(u32 address) {
  return reinterpret_cast<T*>(dynamic_shared() + (address - shared_address(dynamic_shared())));
}

#if defined(INGOT_HOST) || __CUDA_ARCH__ >= 800
constexpr bool has_cp_async = true;
#else
constexpr bool has_cp_async = false;
#endif

/// 16 bytes, or zeros if not `valid`.
INGOT_DEVICE Fragment load_or_zero(const void* from, bool valid) {
  Fragment bytes = {};
  if (valid) bytes = *static_cast<const Fragment*>(from);
  return bytes;
}

#ifdef INGOT_HOST
#include "warp_emulation.h"
#else

/// Starts a copy of 16 bytes, or of zeros if not `valid`. `reused` caches them in L1 too.
template <bool reused = false>
INGOT_DEVICE void cp_async(u32 to, const void* from, bool valid) {
  if constexpr (!has_cp_async) {
    *shared_at<Fragment>(to) = load_or_zero(from, valid);
  } else if constexpr (reused) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0) : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(valid ? 16 : 0) : "memory");
  }
}

/// Closes a group of this thread's copies.
INGOT_DEVICE void cp_async_commit() {
  if constexpr (has_cp_async) asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits for all but the latest `pending` groups.
template <int pending>
INGOT_DEVICE void cp_async_wait() {
  if constexpr (has_cp_async) asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/// Lane l gives the address of row l % 8 of matrix l / 8.
template <bool transposed = false>
INGOT_DEVICE Fragment ldmatrix(u32 row) {
  Fragment f;
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(row)
                 : "memory");
  }
  return f;
}

/// Tensor cores ignore the low bits of a float, which would shrink every sum.
INGOT_DEVICE u32 round_to_tf32(u32 word) {
  asm("cvt.rna.tf32.f32 %0, %0;" : "+r"(word));
  return word;
}

/// The low or the high two FP8 of a word, as f16.
INGOT_DEVICE u32 halves_of_f8(u32 word, int pair) {
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(word) : "h"(u16(word >> pair * 16)));
  return word;
}

/// Multiplies 16 x 32 bytes by 32 bytes x 8: f16, bf16 and TF32 from sm_80 on, FP8 from sm_89 on, and f16 on sm_75. `a`
/// holds A's top left, bottom left, top right and bottom right quarters; `b0` and `b1` hold B's two halves along K,
/// transposed. The FP8 instruction keeps only 14 bits of a sum, so unless it `may_round`, FP8 is widened to f16.
template <typename T, bool may_round = false>
INGOT_DEVICE void mma(float (&acc)[4], const Fragment& a, u32 b0, u32 b1) {
#define INGOT_MMA(k, type, f)                                                \
  asm("mma.sync.aligned.m16n8k" #k ".row.col.f32." type "." type             \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])               \
      : "r"(f(a[0])), "r"(f(a[1])), "r"(f(a[2])), "r"(f(a[3])), "r"(f(b0)), "r"(f(b1)))
  if constexpr (__CUDA_ARCH__ < 800) {
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
          : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(k == 0 ? b0 : b1));
    }
  } else if constexpr (is_same<T, f16>) {
    INGOT_MMA(16, "f16", u32);
  } else if constexpr (is_same<T, bf16>) {
    INGOT_MMA(16, "bf16", u32);
  } else if constexpr (is_same<T, float>) {
    INGOT_MMA(8, "tf32", round_to_tf32);
  } else if constexpr (may_round && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204) {
    INGOT_MMA(32, "e4m3", u32);
  } else {
    // This permutes K, but alike in A and B.
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const auto widened = [pair](u32 word) { return halves_of_f8(word, pair); };
      INGOT_MMA(16, "f16", widened);
    }
  }
#undef INGOT_MMA
}

/// The same for INT8, which never rounds. A may be unsigned; B is signed.
template <typename T, bool may_round = false>
INGOT_DEVICE void mma(int (&acc)[4], const Fragment& a, u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
#define INGOT_MMA(type)                                                         \
  asm("mma.sync.aligned.m16n8k32.row.col.s32." type                             \
      ".s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+r"(acc[0]), "+r"(acc[1]), "+r"(acc[2]), "+r"(acc[3])                  \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
#else
#define INGOT_MMA(type)                                                                        \
  _Pragma("unroll") for (int quarter = 0; quarter < 4; ++quarter) asm(                         \
      "mma.sync.aligned.m8n8k16.row.col.s32." type ".s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : \
      "+r"(acc[quarter % 2 * 2]), "+r"(acc[quarter % 2 * 2 + 1]) : "r"(a[quarter]), "r"(quarter < 2 ? b0 : b1))
#endif
  if constexpr (is_same<T, i8>) {
    INGOT_MMA("s8");
  } else {
    INGOT_MMA("u8");
  }
#undef INGOT_MMA
}

#endif

// Fragments for `mma`, from a 16 x 16 block of a tile in shared memory. `pitch` is in bytes.

INGOT_DEVICE Fragment load_a_fragment(u32 corner, int pitch) {
  return ldmatrix(corner + lane_index() % 16 * pitch + lane_index() / 16 * 16);
}

/// From a tile [N, K]. Words 0 and 1 serve the first eight of N, and 2 and 3 the rest.
INGOT_DEVICE Fragment load_b_k_major(u32 corner, int pitch) {
  const int lane = lane_index();
  return ldmatrix(corner + (lane % 8 + lane / 16 * 8) * pitch + lane / 8 % 2 * 16);
}

/// The same fragment, from a tile [K, N].
INGOT_DEVICE Fragment load_b_n_major(u32 corner, int pitch) {
  return ldmatrix<true>(corner + lane_index() % 16 * pitch + lane_index() / 16 * 16);
}

/// All `threads` together start to copy `rows` x `columns` elements, with zeros outside the valid part.
template <int rows, int columns, int threads, typename T>
INGOT_DEVICE void copy_tile(u32 to, int pitch, const T* from, i64 stride, int valid_rows, int valid_columns) {
  constexpr int per_vector = 16 / sizeof(T), across = columns / per_vector;
  constexpr int passes = (rows * across + threads - 1) / threads;
  const auto for_each_vector = [&](auto visit) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const u32 vector = pass * threads + threadIdx.x % threads;
      const int row = vector / across, column = vector % across * per_vector;
      if ((pass + 1) * threads > rows * across && row >= rows) break;
      visit(pass, to + row * pitch + column * int(sizeof(T)), from + row * stride + column,
            row < valid_rows && column < valid_columns);
    }
  };
  if constexpr (has_cp_async) {
    for_each_vector([](int, u32 target, const T* source, bool valid) { cp_async(target, source, valid); });
  } else {
    // All loads come before the first store, so that they overlap.
    Fragment held[passes];
    for_each_vector([&](int pass, u32, const T* source, bool valid) { held[pass] = load_or_zero(source, valid); });
    for_each_vector([&](int pass, u32 target, const T*, bool) { *shared_at<Fragment>(target) = held[pass]; });
  }
}
