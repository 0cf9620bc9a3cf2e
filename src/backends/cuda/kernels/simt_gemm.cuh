#pragma once

#include "gemm.cuh"

// A GEMM without tensor cores, for any type and strides. 256 threads compute one tile, in K tiles of 16. Each thread
// holds a 4 x 4 block of every 64 x 64, and prefetches the next K tile into registers while it multiplies.

template <typename P>
struct SimtGemm {
  using T = typename P::Element;
  using ElementB = Choose<is_same<T, u8>, i8, T>;
  static constexpr int tile_k = 16;
  static constexpr int row_blocks = P::tile_m / 64, column_blocks = P::tile_n / 64;
  static constexpr int a_pitch = P::tile_m + 4, b_pitch = P::tile_n + 4;
  static constexpr int stage_floats = tile_k * (a_pitch + b_pitch);

  /// Where a thread's `i`th element lies in a K tile of A or B. Neighbouring threads follow the order in memory.
  struct Coordinate {
    int k, mn;
  };
  template <bool is_k_major>
  static INGOT_DEVICE Coordinate coordinate_of(int i) {
    const int fast = threadIdx.x % 16, slow = threadIdx.x / 16;
    return {is_k_major ? fast : slow, (is_k_major ? slow : fast) + i * 16};
  }

  const P& p;
  const int split = blockIdx.x % P::splits;
  const Tile tile = tile_at<P::tile_m, P::tile_n>(p, blockIdx.x / P::splits);
  const int y = threadIdx.x / 16 * 4, x = threadIdx.x % 16 * 4;
  RowOfA<P> rows[row_blocks * 4] = {};
  T next_a[row_blocks * 4] = {};
  ElementB next_b[column_blocks * 4] = {};
  Vector<float, 4> acc[row_blocks * 4][column_blocks] = {};

  INGOT_DEVICE void fetch(int k_tile) {
#pragma unroll
    for (int i = 0; i < row_blocks * 4; ++i) {
      const T* from;
      next_a[i] = rows[i].locate(p, k_tile * tile_k + coordinate_of<P::a_is_k_major>(i).k, from) ? *from : T{};
    }
#pragma unroll
    for (int i = 0; i < column_blocks * 4; ++i) {
      const Coordinate at = coordinate_of<P::b_is_k_major>(i);
      const int k = k_tile * tile_k + at.k, column = tile.column + at.mn;
      const bool exists = k < p.k && column < p.n;
      next_b[i] = exists ? p.b[tile.batch * p.b_batch + k * p.b_row + column * p.b_column] : ElementB{};
    }
  }

  INGOT_DEVICE void store_to_shared(float* a, float* b) const {
#pragma unroll
    for (int i = 0; i < row_blocks * 4; ++i) {
      const Coordinate at = coordinate_of<P::a_is_k_major>(i);
      a[at.k * a_pitch + at.mn] = widen(next_a[i]);
    }
#pragma unroll
    for (int i = 0; i < column_blocks * 4; ++i) {
      const Coordinate at = coordinate_of<P::b_is_k_major>(i);
      b[at.k * b_pitch + at.mn] = widen(next_b[i]);
    }
  }

  INGOT_DEVICE void multiply(const float* a, const float* b) {
#pragma unroll 4
    for (int k = 0; k < tile_k; ++k) {
#pragma unroll
      for (int block = 0; block < row_blocks * column_blocks; ++block) {
        const int m = block / column_blocks, n = block % column_blocks;
        const Vector<float, 4> left = load<4>(a + k * a_pitch + m * 64 + y),
                               right = load<4>(b + k * b_pitch + n * 64 + x);
#pragma unroll
        for (int i = 0; i < 16; ++i) acc[m * 4 + i / 4][n][i % 4] += left[i / 4] * right[i % 4];
      }
    }
  }

  INGOT_DEVICE void run() {
    const int k_tiles = udiv(p.k + tile_k - 1, tile_k);
    const int first = first_k_tile_of<P>(split, k_tiles), end = first_k_tile_of<P>(split + 1, k_tiles);
#pragma unroll
    for (int i = 0; i < row_blocks * 4; ++i)
      rows[i].seek(p, tile.batch, tile.row + coordinate_of<P::a_is_k_major>(i).mn);

    release_next_kernel();
    await_previous_kernel();
    fetch(first);
#pragma unroll 1
    for (int k_tile = first; k_tile < end; ++k_tile) {
      float* a = dynamic_shared<float>() + k_tile % 2 * stage_floats;
      store_to_shared(a, a + tile_k * a_pitch);
      __syncthreads();
      if (k_tile + 1 < end) fetch(k_tile + 1);
      multiply(a, a + tile_k * a_pitch);
    }

#pragma unroll
    for (int i = 0; i < row_blocks * 4; ++i) {
#pragma unroll
      for (int n = 0; n < column_blocks; ++n) {
        OutputVector<P, 4> output = {tile.batch, tile.row + i / 4 * 64 + y + i % 4, tile.column + n * 64 + x};
        if (output.exists(p)) output.finish_split(p, split, acc[i][n]);
      }
    }
  }
};

template <typename P>
INGOT_DEVICE void simt_gemm(const P& p) {
  SimtGemm<P>{p}.run();
}
