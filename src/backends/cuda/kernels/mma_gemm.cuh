#pragma once

#include "gemm.cuh"
#include "warp_ops.cuh"

// A multistage GEMM on `mma.sync`, fed by `cp.async`. A block computes one tile, over its split of K. Rows in shared
// memory are padded by 16 bytes to avoid bank conflicts.

template <typename P>
struct MmaGemm {
  using T = typename P::Element;
  static constexpr int element_bytes = sizeof(T);
  static constexpr int threads = P::row_warps * P::column_warps * 32;
  static constexpr int row_blocks = P::tile_m / P::row_warps / 16;
  static constexpr int column_blocks = P::tile_n / P::column_warps / 8;
  static constexpr int a_pitch = P::tile_k * element_bytes + 16;
  static constexpr int b_pitch = P::b_is_k_major ? a_pitch : P::tile_n * 2 + 16;
  static constexpr int a_bytes = P::tile_m * a_pitch;
  static constexpr int stage_bytes = a_bytes + (P::b_is_k_major ? P::tile_n : P::tile_k) * b_pitch;
  static constexpr int threads_per_row = P::tile_k / vector_elements<P>;
  static constexpr int rows_per_pass = threads / threads_per_row;
  static constexpr int passes = P::tile_m / rows_per_pass;

  const P& p;
  const int split = blockIdx.x % P::splits;
  const Tile tile = tile_at<P::tile_m, P::tile_n>(p, blockIdx.x / P::splits);
  const int warp = warp_index();
  const int warp_row = warp / P::column_warps * row_blocks * 16;
  const int warp_column = warp % P::column_warps * column_blocks * 8;
  const u32 ring = shared_address(dynamic_shared());
  RowOfA<P> rows[passes] = {};
  AccumulatorOf<T> acc[row_blocks][column_blocks][4] = {};

  INGOT_DEVICE u32 stage_of(int index) const { return ring + umod(index, P::stages) * stage_bytes; }

  INGOT_DEVICE void fetch_a(int k_tile, u32 stage) const {
    const int k = threadIdx.x % threads_per_row * vector_elements<P>;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const T* from;
      const bool is_valid = rows[pass].locate(p, k_tile * P::tile_k + k, from);
      const int row = pass * rows_per_pass + threadIdx.x / threads_per_row;
      cp_async<P::is_convolution>(stage + row * a_pitch + k * element_bytes, from, is_valid);
    }
  }

  INGOT_DEVICE void fetch_b(int k_tile, u32 stage) const {
    const int k = k_tile * P::tile_k;
    const auto* from = p.b + tile.batch * p.b_batch + k * p.b_row + tile.column * p.b_column;
    if constexpr (P::b_is_k_major) {
      copy_tile<P::tile_n, P::tile_k, threads>(stage + a_bytes, b_pitch, from, p.b_column, p.n - tile.column, p.k - k);
    } else {
      copy_tile<P::tile_k, P::tile_n, threads>(stage + a_bytes, b_pitch, from, p.b_row, p.k - k, p.n - tile.column);
    }
  }

  INGOT_DEVICE void multiply(u32 stage) {
#pragma unroll
    for (int k = 0; k < P::tile_k; k += 32 / element_bytes) {
      Fragment a[row_blocks];
#pragma unroll
      for (int m = 0; m < row_blocks; ++m)
        a[m] = load_a_fragment(stage + (warp_row + m * 16) * a_pitch + k * element_bytes, a_pitch);
#pragma unroll
      for (int n = 0; n < column_blocks; n += 2) {
        const int column = warp_column + n * 8;
        const Fragment b = P::b_is_k_major
                               ? load_b_k_major(stage + a_bytes + column * b_pitch + k * element_bytes, b_pitch)
                               : load_b_n_major(stage + a_bytes + k * b_pitch + column * 2, b_pitch);
#pragma unroll
        for (int m = 0; m < row_blocks; ++m) {
          mma<T>(acc[m][n], a[m], b[0], b[1]);
          mma<T>(acc[m][n + 1], a[m], b[2], b[3]);
        }
      }
    }
  }

  /// Each warp passes 16 rows at a time through shared memory, so that a thread can write 16 bytes.
  INGOT_DEVICE void store_results() const {
    constexpr int pitch = column_blocks * 8 + 8;
    float* staging = dynamic_shared<float>() + warp * 16 * pitch;
    const int lane = lane_index();
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < column_blocks * 2; ++i) {
        store(staging + (i % 2 * 8 + lane / 4) * pitch + i / 2 * 8 + lane % 4 * 2,
              Vector<float, 2>{float(acc[m][i / 2][i % 2 * 2]), float(acc[m][i / 2][i % 2 * 2 + 1])});
      }
      __syncwarp();
#pragma unroll
      for (int first = 0; first < 16 * column_blocks; first += 32) {
        const int row = (first + lane) / column_blocks, column = (first + lane) % column_blocks * 8;
        OutputVector<P, 8> output = {tile.batch, tile.row + warp_row + m * 16 + row,
                                     tile.column + warp_column + column};
        if (output.exists(p)) output.finish_split(p, split, load<8>(staging + row * pitch + column));
      }
    }
  }

  INGOT_DEVICE void run() {
    const int all_k_tiles = udiv(p.k + P::tile_k - 1, P::tile_k);
    const int first = first_k_tile_of<P>(split, all_k_tiles),
              k_tiles = first_k_tile_of<P>(split + 1, all_k_tiles) - first;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      rows[pass].seek(p, tile.batch, tile.row + pass * rows_per_pass + threadIdx.x / threads_per_row);
    }

    release_next_kernel();
    if constexpr (!P::b_is_constant) await_previous_kernel();
    for (int i = 0; i < least(P::stages - 1, k_tiles); ++i) fetch_b(first + i, stage_of(i));
    if constexpr (P::b_is_constant) await_previous_kernel();
    for (int i = 0; i < P::stages - 1; ++i) {
      if (i < k_tiles) fetch_a(first + i, stage_of(i));
      cp_async_commit();
    }

#pragma unroll 1
    for (int i = 0; i < k_tiles; ++i) {
      cp_async_wait<P::stages - 2>();
      __syncthreads();
      if (const int ahead = i + P::stages - 1; ahead < k_tiles) {
        fetch_a(first + ahead, stage_of(ahead));
        fetch_b(first + ahead, stage_of(ahead));
      }
      cp_async_commit();
      multiply(stage_of(i));
    }
    __syncthreads();
    store_results();
  }
};

template <typename P>
INGOT_DEVICE void mma_gemm(const P& p) {
  MmaGemm<P>{p}.run();
}
