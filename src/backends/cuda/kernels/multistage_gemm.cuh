#pragma once

#include "gemm.cuh"
#include "warp_ops.cuh"

// The main loop of the GEMMs on `mma.sync` and on FMA. A block computes one tile, over its split of K, from a ring of
// stages in shared memory. Rows there are padded by 16 bytes to avoid bank conflicts.

/// Addresses one column of B, as `RowOfA` does a row of A.
template <typename P>
struct ColumnOfB {
  const typename P::Element* start;
  bool exists;

  INGOT_DEVICE void seek(const P& p, int batch, int column) {
    start = reinterpret_cast<const typename P::Element*>(p.b) + batch * p.b_batch + column * p.b_column;
    exists = column < p.n;
  }

  INGOT_DEVICE bool locate(const P& p, int k, const typename P::Element*& address) const {
    address = start + k * p.b_row;
    return exists && k < p.k;
  }
};

/// Brings `lines` rows of A or columns of B to a K-major tile in shared memory. Each thread makes 16-byte vectors from
/// pieces of `piece` elements, the most that the operand's strides allow. Whole vectors go by `cp.async`. Otherwise,
/// and before sm_80, they wait in registers from `start` to `finish`, while the previous K tile is multiplied.
template <typename P, typename Line, int lines, int piece, bool is_k_major, bool reused = false>
struct TileLoader {
  using T = typename P::Element;
  static constexpr int threads = P::row_warps * P::column_warps * 32;
  static constexpr int across = P::tile_k / vector_elements<P>, passes = lines * across / threads;
  static constexpr int pitch = across * 16 + 16;
  static constexpr int pieces = vector_elements<P> / piece;
  static constexpr bool is_async = has_cp_async && pieces == 1;

  Line sources[passes] = {};
  Vector<Words<T, piece>, pieces> held[passes] = {};

  // Neighbouring threads follow the order in memory.
  static INGOT_DEVICE int line_of(int pass) {
    return is_k_major ? pass * (threads / across) + threadIdx.x / across : (pass * threads + threadIdx.x) % lines;
  }
  static INGOT_DEVICE int vector_of(int pass) {
    return is_k_major ? threadIdx.x % across : (pass * threads + threadIdx.x) / lines;
  }
  static INGOT_DEVICE u32 target_of(int pass, u32 tile) { return tile + line_of(pass) * pitch + vector_of(pass) * 16; }

  INGOT_DEVICE void seek(const P& p, int batch, int first_line) {
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) sources[pass].seek(p, batch, first_line + line_of(pass));
  }

  INGOT_DEVICE void start(const P& p, int k_tile, u32 tile) {
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
#pragma unroll
      for (int pass = 0; pass < passes; ++pass) {
        const int k = k_tile * P::tile_k + vector_of(pass) * vector_elements<P> + i * piece;
        const T* from;
        const bool is_valid = sources[pass].locate(p, k, from);
        if constexpr (is_async) {
          cp_async<reused>(target_of(pass, tile), from, is_valid);
        } else {
          held[pass][i] = {};
          if (is_valid) held[pass][i] = load_words<piece>(from);
        }
      }
    }
  }

  INGOT_DEVICE void finish(u32 tile) const {
    if constexpr (!is_async) {
#pragma unroll
      for (int pass = 0; pass < passes; ++pass)
        *shared_at<Fragment>(target_of(pass, tile)) = bit_cast<Fragment>(held[pass]);
    }
  }
};

/// A warp's part of the tile: `row_blocks` x `column_blocks` fragments of 16 x 8.
template <typename P>
struct WarpTile {
  using T = typename P::Element;
  static constexpr int row_blocks = P::tile_m / P::row_warps / 16;
  static constexpr int column_blocks = P::tile_n / P::column_warps / 8;
  static constexpr int k_bytes = P::tile_k * sizeof(T);
  static constexpr int a_pitch = k_bytes + 16;
  static constexpr int b_pitch = P::b_stays_n_major ? P::tile_n * 2 + 16 : a_pitch;

  AccumulatorOf<T> acc[row_blocks][column_blocks][4] = {};
};

/// `Warp` is a `WarpTile` that can `multiply`. Of each fragment, a lane holds rows `Warp::y()` and 8 more, at columns
/// 2 * `Warp::x()` and the next.
template <typename P, typename Warp>
struct MultistageGemm {
  static constexpr int threads = P::row_warps * P::column_warps * 32;
  static constexpr int a_bytes = P::tile_m * Warp::a_pitch;
  static constexpr int stage_bytes = a_bytes + (P::b_stays_n_major ? P::tile_k : P::tile_n) * Warp::b_pitch;

  const P& p;
  const int split = blockIdx.x % P::splits;
  const Tile tile = tile_at<P::tile_m, P::tile_n>(p, blockIdx.x / P::splits);
  const int warp = warp_index();
  const int warp_row = warp / P::column_warps * Warp::row_blocks * 16;
  const int warp_column = warp % P::column_warps * Warp::column_blocks * 8;
  const u32 ring = shared_address(dynamic_shared());
  TileLoader<P, RowOfA<P>, P::tile_m, P::a_piece, P::a_is_k_major, P::is_convolution> a = {};
  TileLoader<P, ColumnOfB<P>, P::tile_n, P::b_piece, P::b_is_k_major> b = {};
  Warp mine = {};

  INGOT_DEVICE u32 stage_of(int index) const { return ring + umod(index, P::stages) * stage_bytes; }

  INGOT_DEVICE void start_b(int k_tile, u32 stage) {
    if constexpr (P::b_stays_n_major) {
      const int k = k_tile * P::tile_k;
      copy_tile<P::tile_k, P::tile_n, threads>(stage + a_bytes, Warp::b_pitch,
                                               p.b + tile.batch * p.b_batch + k * p.b_row + tile.column, p.b_row,
                                               p.k - k, p.n - tile.column);
    } else {
      b.start(p, k_tile, stage + a_bytes);
    }
  }

  INGOT_DEVICE void finish_b(u32 stage) const {
    if constexpr (!P::b_stays_n_major) b.finish(stage + a_bytes);
  }

  /// Each warp passes 16 rows at a time through shared memory, so that a thread can write 16 bytes.
  INGOT_DEVICE void store_results() const {
    constexpr int column_blocks = Warp::column_blocks, pitch = column_blocks * 8 + 8;
    float* staging = dynamic_shared<float>() + warp * 16 * pitch;
    const int lane = lane_index();
#pragma unroll
    for (int m = 0; m < Warp::row_blocks; ++m) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < column_blocks * 2; ++i) {
        const auto* pair = mine.acc[m][i / 2] + i % 2 * 2;
        store(staging + (i % 2 * 8 + Warp::y()) * pitch + i / 2 * 8 + Warp::x() * 2,
              Vector<float, 2>{float(pair[0]), float(pair[1])});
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
    a.seek(p, tile.batch, tile.row);
    b.seek(p, tile.batch, tile.column);

    release_next_kernel();
    if constexpr (!P::b_is_constant) await_previous_kernel();
    for (int i = 0; i < least(P::stages - 1, k_tiles); ++i) {
      start_b(first + i, stage_of(i));
      finish_b(stage_of(i));
    }
    if constexpr (P::b_is_constant) await_previous_kernel();
    for (int i = 0; i < P::stages - 1; ++i) {
      if (i < k_tiles) {
        a.start(p, first + i, stage_of(i));
        a.finish(stage_of(i));
      }
      cp_async_commit();
    }

#pragma unroll 1
    for (int i = 0; i < k_tiles; ++i) {
      cp_async_wait<P::stages - 2>();
      __syncthreads();
      const int ahead = i + P::stages - 1;
      if (ahead < k_tiles) {
        a.start(p, first + ahead, stage_of(ahead));
        start_b(first + ahead, stage_of(ahead));
      }
      cp_async_commit();
      mine.multiply(stage_of(i) + warp_row * Warp::a_pitch,
                    stage_of(i) + a_bytes + warp_column * (P::b_stays_n_major ? 2 : Warp::b_pitch));
      if (ahead < k_tiles) {
        a.finish(stage_of(ahead));
        finish_b(stage_of(ahead));
      }
    }
    __syncthreads();
    store_results();
  }
};
