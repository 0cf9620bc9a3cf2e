#pragma once

#include "functions.cuh"
#include "overflow.cuh"

// Helpers for the generated kernels, and for scan, sort and NMS.

#pragma nv_diag_suppress 177, 550  // A schedule declares indices that a body may not use.

/// An unrolled loop, so that the arrays it indexes stay in registers.
#define EACH(name, count) _Pragma("unroll") for (int name = 0; name < (count); ++name)

/// Past 2^30 blocks a grid goes on along y; see `wrapped_grid`.
template <typename Index>
INGOT_DEVICE Index block_number(int backwards = 0) {
  const int x = in_direction(backwards, int(blockIdx.x), gridDim.x);
  return sizeof(Index) == 4 ? Index(x) : Index(i64(blockIdx.y) << 30 | x);
}

INGOT_DEVICE i64 thread_number() {
  return block_number<i64>() * blockDim.x + threadIdx.x;
}

template <int N, typename T>
INGOT_DEVICE Vector<T, N> load_if(bool condition, const T* address) {
  Words<T, N> words = {};
  if (condition) words = *reinterpret_cast<const Words<T, N>*>(address);
  return bit_cast<Vector<T, N>>(words);
}

/// `value` if it lies in [0, extent). Otherwise 0, and the run's fault is raised if the subscript is in use.
template <typename Index>
INGOT_DEVICE Index subscript(i64 value, Index extent, bool is_used, int* fault, int code) {
  if (u64(value) < u64(extent)) return Index(value);
  if (is_used) *fault = code;
  return 0;
}

/// Combines `values` over a team of `size` threads that lie `stride` apart, in a fixed order; all get the result.
/// A team that spans warps must span the block, and needs shared memory for `N * min(stride, 32)` values a warp.
template <typename Reduction, int size, int stride, typename T, int N>
INGOT_DEVICE void fold_team(T (&values)[N]) {
#pragma unroll
  for (int mask = stride; mask < size * stride && mask < 32; mask *= 2) {
    EACH(lane, N) values[lane] = Reduction::combine(values[lane], shuffle_xor(values[lane], mask));
  }
  constexpr int group = stride < 32 ? 32 : stride;  // The threads that have combined so far.
  constexpr int groups = size * stride / group;
  if constexpr (groups > 1) {
    T* const partials = dynamic_shared<T>() + threadIdx.x % stride;
    if (threadIdx.x % group < stride) {
      EACH(lane, N) partials[(threadIdx.x / group * N + lane) * stride] = values[lane];
    }
    __syncthreads();
    EACH(lane, N) {
      values[lane] = partials[lane * stride];
      EACH(other, groups - 1) {
        values[lane] = Reduction::combine(values[lane], partials[((other + 1) * N + lane) * stride]);
      }
    }
    __syncthreads();
  }
}
