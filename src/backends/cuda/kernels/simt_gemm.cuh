#pragma once

#include "product.cuh"

// A product without tensor cores, for any type and strides. 256 threads compute one tile, 16 of the depth at a time;
// each holds a 4 x 4 block of every 64 x 64 of it, and reads the next slices while it works on the last.

template <typename P>
struct SimtGemm {
  using T = typename P::Element;
  using Weight = Choose<is_same<T, u8>, i8, T>;
  static constexpr int depth = 16;
  static constexpr int row_blocks = P::tile_rows / 64, column_blocks = P::tile_columns / 64;
  static constexpr int a_pitch = P::tile_rows + 4, b_pitch = P::tile_columns + 4;
  static constexpr int stage_floats = depth * (a_pitch + b_pitch);

  /// The place of a thread's `i`th element in a slice. Neighbouring threads follow the order in memory.
  struct Place {
    int k, across;
  };
  template <bool along_depth>
  static INGOT_DEVICE Place place_of(int i) {
    const int fast = threadIdx.x % 16, slow = threadIdx.x / 16;
    return {along_depth ? fast : slow, (along_depth ? slow : fast) + i * 16};
  }

  const P& p;
  const int split = blockIdx.x % P::splits;
  const Tile tile = tile_at<P::tile_rows, P::tile_columns>(p, blockIdx.x / P::splits);
  const int y = threadIdx.x / 16 * 4, x = threadIdx.x % 16 * 4;
  LeftRow<P> rows[row_blocks * 4] = {};
  T next_a[row_blocks * 4] = {};
  Weight next_b[column_blocks * 4] = {};
  Vector<float, 4> sums[row_blocks * 4][column_blocks] = {};

  INGOT_DEVICE void fetch(int step) {
#pragma unroll
    for (int i = 0; i < row_blocks * 4; ++i) {
      const T* from;
      next_a[i] = rows[i].find(p, step * depth + place_of<P::a_by_rows>(i).k, from) ? *from : T{};
    }
#pragma unroll
    for (int i = 0; i < column_blocks * 4; ++i) {
      const Place place = place_of<P::b_by_columns>(i);
      const int k = step * depth + place.k, column = tile.column + place.across;
      const bool exists = k < p.depth && column < p.columns;
      next_b[i] = exists ? p.b[tile.batch * p.b_batch + k * p.b_depth + column * p.b_column] : Weight{};
    }
  }

  INGOT_DEVICE void deposit(float* a, float* b) const {
#pragma unroll
    for (int i = 0; i < row_blocks * 4; ++i) {
      const Place place = place_of<P::a_by_rows>(i);
      a[place.k * a_pitch + place.across] = widen(next_a[i]);
    }
#pragma unroll
    for (int i = 0; i < column_blocks * 4; ++i) {
      const Place place = place_of<P::b_by_columns>(i);
      b[place.k * b_pitch + place.across] = widen(next_b[i]);
    }
  }

  INGOT_DEVICE void multiply(const float* a, const float* b) {
#pragma unroll 4
    for (int k = 0; k < depth; ++k) {
#pragma unroll
      for (int block = 0; block < row_blocks * column_blocks; ++block) {
        const int m = block / column_blocks, n = block % column_blocks;
        const Vector<float, 4> left = load<4>(a + k * a_pitch + m * 64 + y),
                               right = load<4>(b + k * b_pitch + n * 64 + x);
#pragma unroll
        for (int i = 0; i < 16; ++i) sums[m * 4 + i / 4][n][i % 4] += left[i / 4] * right[i % 4];
      }
    }
  }

  INGOT_DEVICE void run() {
    const int steps = udiv(p.depth + depth - 1, depth);
    const int first = first_step_of<P>(split, steps), end = first_step_of<P>(split + 1, steps);
#pragma unroll
    for (int i = 0; i < row_blocks * 4; ++i) rows[i].aim(p, tile.batch, tile.row + place_of<P::a_by_rows>(i).across);

    release_next_kernel();
    await_previous_kernel();
    fetch(first);
#pragma unroll 1
    for (int step = first; step < end; ++step) {
      float* a = dynamic_shared<float>() + step % 2 * stage_floats;
      deposit(a, a + depth * a_pitch);
      __syncthreads();
      if (step + 1 < end) fetch(step + 1);
      multiply(a, a + depth * a_pitch);
    }

#pragma unroll
    for (int i = 0; i < row_blocks * 4; ++i) {
#pragma unroll
      for (int n = 0; n < column_blocks; ++n) {
        ResultPiece<P, 4> piece = {tile.batch, tile.row + i / 4 * 64 + y + i % 4, tile.column + n * 64 + x};
        if (piece.exists(p)) piece.finish_split(p, split, sums[i][n]);
      }
    }
  }
};

template <typename P>
INGOT_DEVICE void simt_gemm(const P& p) {
  SimtGemm<P>{p}.run();
}
