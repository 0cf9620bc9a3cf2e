#pragma once

#include "linear.cuh"
#include "streaming.cuh"

// `op::Linear` on tensor cores. The weights are the A of each `mma`, and the rows of x its B.
//
// A tile is 16 rows of weights, with eight from each half if there is a gate. `P::split` warps share a tile's K, each
// in turns of 128 bytes a row. Blocks are small and many, and each fills its stages before the previous kernel has
// ended, so memory stays busy from one kernel to the next.

/// One warp's weights: `P::stages` turns in shared memory, with their scales and zero points in registers.
template <typename P>
struct WeightRing {
  static constexpr int stage_bytes = 2048, turn_k = 1024 / P::bits, chunk_k = turn_k / 8;
  static constexpr int row_bytes = P::k / 8 * P::bits, tile_columns = P::gated ? 8 : 16;
  static constexpr int turns = ((P::k + turn_k - 1) / turn_k + P::split - 1) / P::split;
  static constexpr bool is_whole = turns * P::split * turn_k == P::k;
  /// Four lanes share a row. They take its octets in turn where that makes their reads of x from memory adjacent.
  /// Otherwise each takes two of a turn's eight chunks of 16 bytes.
  static constexpr bool interleaves = P::is_packed && !P::stages_input && P::block >= 32;
  static constexpr int lane_span = interleaves ? turn_k : 2 * chunk_k;
  static constexpr int lane_blocks = P::is_packed && lane_span > P::block ? lane_span / P::block : 1;

  const P& p;
  u32 start;
  int tile, first_turn;
  Vector<float, lane_blocks> scales[P::stages][2] = {};
  Vector<u8, lane_blocks> zero_points[P::stages][2] = {};

  /// Where in a turn the lane's octet `i` of each half starts. Packed chunks are neighbours, to share a load of scales.
  static INGOT_DEVICE int octet_k(int half, int i) {
    const int lane = lane_index() % 4;
    if (interleaves) return half * turn_k / 2 + 32 * i + 8 * lane;
    return (P::is_packed ? 2 * lane + half : lane + 4 * half) * chunk_k + 8 * i;
  }
  INGOT_DEVICE int k_of(int turn, int half, int i) const { return (first_turn + turn) * turn_k + octet_k(half, i); }
  /// Rows are swizzled, so that those which are read together meet in no bank.
  INGOT_DEVICE u32 chunk_at(int stage, int row, int chunk) const {
    const int swizzle = interleaves ? row % 8 : row % 2 * (P::is_packed ? 1 : 4);
    return start + stage * stage_bytes + row * 128 + (chunk ^ swizzle) * 16;
  }
  INGOT_DEVICE i64 source_row(int row) const {
    return weight_row<P>(tile * tile_columns + row % tile_columns, row >= 8);
  }
  INGOT_DEVICE const u8* source(int row) const {
    return reinterpret_cast<const u8*>(p.weights) + source_row(row) * row_bytes;
  }

  /// Whatever lies beyond K is zero.
  INGOT_DEVICE void fetch(int stage, int turn) {
    if (const int lane = lane_index(); turn < turns) {
      const int byte = (first_turn + turn) * 128 + lane % 8 * 16;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = lane / 8 + 4 * i;
        const bool exists = is_whole || byte < row_bytes;
        // Other blocks of rows read the same weights.
        if constexpr (P::rows > 16) {
          cp_async(chunk_at(stage, row, lane % 8), source(row) + byte, exists);
        } else {
          cp_async_once(chunk_at(stage, row, lane % 8), source(row) + byte, exists);
        }
      }
      if constexpr (P::is_packed) {
        const int k = (first_turn + turn) * turn_k + octet_k(0, 0) / lane_span * lane_span;
        const int block = is_whole || k < P::k ? u32(k) / P::block : 0;
#pragma unroll
        for (int lower = 0; lower < 2; ++lower) {
          const i64 at = source_row(lane / 4 + 8 * lower) * P::blocks + block;
          scales[stage][lower] = load<lane_blocks>(p.scales + at);
          if constexpr (!P::has_codebook) zero_points[stage][lower] = load<lane_blocks>(p.zero_points + at);
        }
      }
    }
    cp_async_commit();
  }

  INGOT_DEVICE void prefetch_turn(int turn) const {
    const int byte = (first_turn + turn) * 128;
    if (turn < turns && byte + 128 <= row_bytes && lane_index() < 16) prefetch_to_l2(source(lane_index()) + byte, 128);
  }

  /// The lane's 16 bytes of half a turn, in the upper or lower eight rows.
  INGOT_DEVICE Fragment chunk(int stage, int lower, int half) const {
    const auto address = [&](int k) {
      return chunk_at(stage, lane_index() / 4 + 8 * lower, k / chunk_k) + k % chunk_k * P::bits / 8;
    };
    if constexpr (!interleaves) return *shared_at<Fragment>(address(octet_k(half, 0)));
    Fragment words;
#pragma unroll
    for (int word = 0; word < 4; ++word)
      words[word] = shared_at<u32>(address(octet_k(half, word * 4 / P::bits)))[word % (P::bits / 4)];
    return words;
  }

  /// Octet `i` of that chunk.
  INGOT_DEVICE Fragment pairs(const Fragment& chunk, int stage, int lower, int half, int i) const {
    Octet<P> octet;
    for (int word = 0; word < P::bits / 4; ++word) octet[word] = chunk[i * P::bits / 4 + word];
    const int block = (half * chunk_k + 8 * i) * lane_blocks / (2 * chunk_k);
    return weight_pairs(p, octet, scales[stage][lower][block], zero_points[stage][lower][block]);
  }
};

/// A lane's share of the block's rows of x. A row beyond the last repeats it, and its sums are dropped.
///
/// With `P::stages_input`, the one row lies in shared memory. Otherwise `P::input_turns` are loaded ahead, if any.
template <typename P>
struct InputRows {
  using T = typename P::Result;
  static constexpr int tiles = (P::rows + 7) / 8;

  const T* rows[tiles] = {};
  Fragment ahead[P::input_turns > 0 ? P::input_turns : 1][2][tiles] = {};

  /// A gap after each 64 elements keeps the lanes of packed weights in different banks.
  static INGOT_DEVICE int staged_at(int k) { return P::is_packed ? k + k / 64 * 8 : k; }

  INGOT_DEVICE InputRows(const P& p, const RowReader<P>& reader, int first_row, T* staged, float* scratch) {
    if constexpr (P::stages_input) {
      reader.read(p, p.x, scratch, [&](int k, const Vector<T, 8>& y) {
        *reinterpret_cast<Fragment*>(staged + staged_at(k)) = in_weights_order<P>(bit_cast<Fragment>(y));
      });
      __syncthreads();
      rows[0] = staged;
    } else {
#pragma unroll
      for (int i = 0; i < tiles; ++i) rows[i] = p.x + i64(least(first_row + 8 * i + lane_index() / 4, p.m - 1)) * P::k;
    }
  }

  INGOT_DEVICE Fragment load_octet(int tile, int k) const {
    const bool exists = WeightRing<P>::is_whole || k < P::k;
    if constexpr (P::stages_input) return load_or_zero(rows[tile] + staged_at(k), exists);
    return in_weights_order<P>(load_or_zero(rows[tile] + k, exists));
  }

  INGOT_DEVICE void fetch(const WeightRing<P>& ring, int stage, int turn) {
    if (turn >= ring.turns) return;
#pragma unroll
    for (int i = 0; i < 2 * tiles; ++i) {
      if constexpr (P::input_turns > 0) {
        ahead[stage % P::input_turns][i % 2][i / 2] = load_octet(i / 2, ring.k_of(turn, i % 2, 0));
      }
    }
  }

  INGOT_DEVICE Fragment octet(int stage, int half, int tile, int k) const {
    if constexpr (P::input_turns > 0) {
      return ahead[stage % P::input_turns][half][tile];
    } else {
      return load_octet(tile, k);
    }
  }
};

template <typename P>
INGOT_DEVICE void mma_linear(const P& p) {
  using T = typename P::Result;
  using Ring = WeightRing<P>;
  constexpr int row_tiles = InputRows<P>::tiles, chains = row_tiles <= 2 ? 2 : 1, threads = 32 * P::warps;
  constexpr int abreast = P::warps / P::split, block_columns = abreast * Ring::tile_columns;
  constexpr int column_blocks = (P::columns + block_columns - 1) / block_columns;
  const int warp = warp_index(), column_block = blockIdx.x % column_blocks;
  const int first_row = blockIdx.x / column_blocks * P::rows, first_column = column_block * block_columns;
  float* sums = dynamic_shared<float>() + P::warps * P::stages * Ring::stage_bytes / 4;  // [warps][rows][16]
  Ring ring = {p, shared_address(dynamic_shared()) + warp * P::stages * Ring::stage_bytes,
               column_block * abreast + warp / P::split, warp % P::split * Ring::turns};
  release_next_kernel();
  if constexpr (!P::weights_are_constant) await_previous_kernel();
#pragma unroll
  for (int stage = 0; stage < P::stages; ++stage) ring.fetch(stage, stage);
  if (int(blockIdx.x) < P::early_blocks) ring.prefetch_turn(P::stages);
  const RowReader<P> reader(p);
  if constexpr (P::weights_are_constant) await_previous_kernel();

  T residual = residual_at(p, first_row + threadIdx.x / block_columns, first_column + threadIdx.x % block_columns);
  InputRows<P> input(p, reader, first_row, reinterpret_cast<T*>(sums + P::warps * P::rows * 16), sums);
#pragma unroll
  for (int turn = 0; turn < P::input_turns; ++turn) input.fetch(ring, turn, turn);
  float acc[chains][row_tiles][4] = {};
#pragma unroll 1
  for (int first = 0; first < Ring::turns; first += P::stages) {
#pragma unroll
    for (int stage = 0; stage < P::stages; ++stage) {
      const int turn = first + stage;
      if (Ring::turns % P::stages != 0 && turn >= Ring::turns) break;
      cp_async_wait<P::stages - 1>();
      __syncwarp();
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Fragment upper = ring.chunk(stage, 0, half), lower = ring.chunk(stage, 1, half);
#pragma unroll
        for (int i = 0; i < Ring::chunk_k / 8; ++i) {
          const Fragment a = ring.pairs(upper, stage, 0, half, i), b = ring.pairs(lower, stage, 1, half, i);
#pragma unroll
          for (int tile = 0; tile < row_tiles; ++tile) {
            const Fragment x = input.octet(stage, half, tile, ring.k_of(turn, half, i));
            mma<T>(acc[0][tile], {{a[0], b[0], a[1], b[1]}}, x[0], x[1]);
            mma<T>(acc[chains - 1][tile], {{a[2], b[2], a[3], b[3]}}, x[2], x[3]);
          }
        }
      }
      __syncwarp();
      input.fetch(ring, stage, turn + P::input_turns);
      ring.fetch(stage, Ring::turns > P::stages ? turn + P::stages : Ring::turns);
    }
  }

#pragma unroll
  for (int i = 0; i < 4 * row_tiles; ++i) {
    const int row = i / 4 * 8 + lane_index() % 4 * 2 + i % 2;
    const float sum = acc[0][i / 4][i % 4] + (chains > 1 ? acc[chains - 1][i / 4][i % 4] : 0);
    if (row < P::rows) sums[(warp * P::rows + row) * 16 + i % 4 / 2 * 8 + lane_index() / 4] = sum;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < P::rows * block_columns; i += threads) {
    const int row = i / block_columns, column = i % block_columns;
    if (first_row + row >= p.m || first_column + column >= P::columns) continue;
    const float* parts =
        sums + (column / Ring::tile_columns * P::split * P::rows + row) * 16 + column % Ring::tile_columns;
    float sum = 0, gated_sum = 0;
#pragma unroll
    for (int part = 0; part < P::split; ++part) {
      sum += parts[part * P::rows * 16];
      if constexpr (P::gated) gated_sum += parts[part * P::rows * 16 + 8];
    }
    if (i >= threads) residual = residual_at(p, first_row + row, first_column + column);
    finish_column(p, first_row + row, first_column + column, sum, gated_sum, widen(residual));
  }
}
