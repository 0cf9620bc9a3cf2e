#pragma once

#include "product.cuh"
#include "warp_ops.cuh"

// A product on `mma.sync`. A block computes one tile, over its share of the depth, through a ring of stages that
// `cp.async` fills. Rows in shared memory are padded by 16 bytes, which spreads them over the banks.

template <typename P>
struct MmaGemm {
  using T = typename P::Element;
  static constexpr int width = sizeof(T);
  static constexpr int threads = P::row_warps * P::column_warps * 32;
  static constexpr int row_blocks = P::tile_rows / P::row_warps / 16;
  static constexpr int column_blocks = P::tile_columns / P::column_warps / 8;
  static constexpr int a_pitch = P::tile_depth * width + 16;
  static constexpr int b_pitch = P::b_by_columns ? a_pitch : P::tile_columns * 2 + 16;
  static constexpr int a_bytes = P::tile_rows * a_pitch;
  static constexpr int stage_bytes = a_bytes + (P::b_by_columns ? P::tile_columns : P::tile_depth) * b_pitch;
  static constexpr int threads_a_row = P::tile_depth / piece_elements<P>;
  static constexpr int rows_a_pass = threads / threads_a_row;
  static constexpr int passes = P::tile_rows / rows_a_pass;

  const P& p;
  const int split = blockIdx.x % P::splits;
  const Tile tile = tile_at<P::tile_rows, P::tile_columns>(p, blockIdx.x / P::splits);
  const int warp = warp_index();
  const int warp_row = warp / P::column_warps * row_blocks * 16;
  const int warp_column = warp % P::column_warps * column_blocks * 8;
  const u32 ring = shared_address(dynamic_shared());
  LeftRow<P> rows[passes] = {};
  SumOf<T> sums[row_blocks][column_blocks][4] = {};

  INGOT_DEVICE u32 stage_of(int index) const { return ring + umod(index, P::stages) * stage_bytes; }

  INGOT_DEVICE void fetch_a(int step, u32 stage) const {
    const int k = threadIdx.x % threads_a_row * piece_elements<P>;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const T* from;
      const bool is_valid = rows[pass].find(p, step * P::tile_depth + k, from);
      const int row = pass * rows_a_pass + threadIdx.x / threads_a_row;
      copy_async<P::is_convolution>(stage + row * a_pitch + k * width, from, is_valid);
    }
  }

  INGOT_DEVICE void fetch_b(int step, u32 stage) const {
    const int k = step * P::tile_depth;
    const auto* from = p.b + tile.batch * p.b_batch + k * p.b_depth + tile.column * p.b_column;
    if constexpr (P::b_by_columns) {
      copy_tile<P::tile_columns, P::tile_depth, threads>(stage + a_bytes, b_pitch, from, p.b_column,
                                                         p.columns - tile.column, p.depth - k);
    } else {
      copy_tile<P::tile_depth, P::tile_columns, threads>(stage + a_bytes, b_pitch, from, p.b_depth, p.depth - k,
                                                         p.columns - tile.column);
    }
  }

  INGOT_DEVICE void multiply(u32 stage) {
#pragma unroll
    for (int k = 0; k < P::tile_depth; k += 32 / width) {
      Fragment a[row_blocks];
#pragma unroll
      for (int m = 0; m < row_blocks; ++m) a[m] = load_left(stage + (warp_row + m * 16) * a_pitch + k * width, a_pitch);
#pragma unroll
      for (int n = 0; n < column_blocks; n += 2) {
        const int column = warp_column + n * 8;
        const Fragment b = P::b_by_columns
                               ? load_right_by_columns(stage + a_bytes + column * b_pitch + k * width, b_pitch)
                               : load_right_by_rows(stage + a_bytes + k * b_pitch + column * 2, b_pitch);
#pragma unroll
        for (int m = 0; m < row_blocks; ++m) {
          mma<T>(sums[m][n], a[m], b[0], b[1]);
          mma<T>(sums[m][n + 1], a[m], b[2], b[3]);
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
              Vector<float, 2>{float(sums[m][i / 2][i % 2 * 2]), float(sums[m][i / 2][i % 2 * 2 + 1])});
      }
      __syncwarp();
#pragma unroll
      for (int first = 0; first < 16 * column_blocks; first += 32) {
        const int row = (first + lane) / column_blocks, column = (first + lane) % column_blocks * 8;
        ResultPiece<P, 8> piece = {tile.batch, tile.row + warp_row + m * 16 + row, tile.column + warp_column + column};
        if (piece.exists(p)) piece.finish_split(p, split, load<8>(staging + row * pitch + column));
      }
    }
  }

  INGOT_DEVICE void run() {
    const int all_steps = udiv(p.depth + P::tile_depth - 1, P::tile_depth);
    const int first = first_step_of<P>(split, all_steps), steps = first_step_of<P>(split + 1, all_steps) - first;
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      rows[pass].aim(p, tile.batch, tile.row + pass * rows_a_pass + threadIdx.x / threads_a_row);
    }

    release_next_kernel();
    if constexpr (!P::b_is_constant) await_previous_kernel();
    for (int i = 0; i < least(P::stages - 1, steps); ++i) fetch_b(first + i, stage_of(i));
    if constexpr (P::b_is_constant) await_previous_kernel();
    for (int i = 0; i < P::stages - 1; ++i) {
      if (i < steps) fetch_a(first + i, stage_of(i));
      commit_copies();
    }

#pragma unroll 1
    for (int i = 0; i < steps; ++i) {
      await_copies<P::stages - 2>();
      __syncthreads();
      if (const int ahead = i + P::stages - 1; ahead < steps) {
        fetch_a(first + ahead, stage_of(ahead));
        fetch_b(first + ahead, stage_of(ahead));
      }
      commit_copies();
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
