#pragma once

#include "wgmma_pipeline.cuh"

/// One warp's epilogue in the persistent product. Results leave in chunks of 16 rows by `chunk_columns`, through
/// `slots` places in shared memory. The residual arrives in the same places, as many chunks at a time as there are.
template <typename P>
struct WarpEpilogue {
  using Result = typename P::Result;
  using Residual = typename P::Residual;
  using Sums = typename Pipeline<P>::Sums;
  static constexpr int chunk_bytes =
      16 * P::chunk_columns * (sizeof(Result) > sizeof(Residual) ? sizeof(Result) : sizeof(Residual));
  static constexpr int term_bytes = P::tile_columns * (P::quantized ? 8 : 2);  ///< The bias, then any scales.
  static constexpr int blocks = P::chunk_columns / 16;
  static constexpr int across = P::tile_columns / P::chunk_columns;
  static constexpr int chunks = Pipeline<P>::row_blocks * across;

  const P& p;
  const u32 staging, terms, barrier;
  const int first_row;  ///< Within the tile.
  int parity = 0;
  QuantParams quant_params = {};

  INGOT_DEVICE int row_of(const Tile& tile, int chunk) const { return tile.row + first_row + chunk / across * 64; }
  template <typename T>
  INGOT_DEVICE int column_of(const Tile& tile, int chunk) const {
    return pairs_in<T>(tile.column + chunk % across * P::chunk_columns);
  }

  template <typename T>
  INGOT_DEVICE void fetch_vector(const Tile& tile, u32 to, const T* from) const {
    constexpr int each = 16 / sizeof(T);
#pragma unroll
    for (int first = 0; first < P::tile_columns; first += 32 * each) {
      const int column = first + lane_index() * each;
      if (column < P::tile_columns) {
        copy_async<true>(to + column * int(sizeof(T)), from + tile.column + column, tile.column + column < p.columns);
      }
    }
  }

  INGOT_DEVICE void fetch_terms(const Tile& tile) const {
    if constexpr (P::has_bias) {
      fetch_vector(tile, terms, p.bias);
      if constexpr (P::quantized) fetch_vector(tile, terms + term_bytes / 2, p.scales);
      commit_copies();
    }
  }

  INGOT_DEVICE void fetch_residual(const Tile& tile, int first_chunk = 0) const {
    if constexpr (P::has_residual) {
      const int batch = P::residual_is_batched ? tile.batch : 0;
      if (is_elected()) {
        await_box_reads<0>();
        arrive_expecting(barrier, P::slots * 16 * P::chunk_columns * sizeof(Residual));
#pragma unroll
        for (int slot = 0; slot < P::slots; ++slot) {
          const int chunk = first_chunk + slot;
          load_box(staging + slot * chunk_bytes, p.residual_map, barrier, column_of<Residual>(tile, chunk),
                   row_of(tile, chunk), batch);
        }
#pragma unroll
        for (int chunk = P::slots; chunk < chunks && first_chunk == 0; ++chunk) {
          prefetch_box(p.residual_map, column_of<Residual>(tile, chunk), row_of(tile, chunk), batch);
        }
      }
      __syncwarp();
    }
  }

  template <typename T>
  static INGOT_DEVICE u32 place_in(u32 slot, int row, int column) {
    constexpr int span = P::chunk_columns * sizeof(T);
    return slot + swizzled<span>(row * span + column * int(sizeof(T)));
  }

  /// The row that this lane names when a block of 16 x 16 moves as a fragment.
  template <typename T>
  static INGOT_DEVICE u32 row_in(u32 slot, int block) {
    return place_in<T>(slot, lane_index() % 16, block * 16 + lane_index() / 16 * 8);
  }

  /// Whether a lane's pair `i` of a block that starts at `row` is in the result. The sums of others may be anything.
  INGOT_DEVICE bool exists(int row, int i) const {
    return p.rows >= P::tile_rows || row + lane_index() / 4 + i % 2 * 8 < p.rows;
  }

  /// Finishes the sums at `row` of the result, from `column` of the tile on, into a slot.
  INGOT_DEVICE void finish_chunk(const float* sums, int row, int column, u32 slot) const {
    using Pair = Vector<Result, 2>;
    Fragment biases[blocks] = {}, residuals[blocks] = {};
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      if constexpr (P::has_bias) biases[n] = load_fragment(terms + (column + n * 16 + lane_index() / 16 * 8) * 2);
      if constexpr (P::has_residual) residuals[n] = load_fragment(row_in<Result>(slot, n));
    }
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      Fragment results;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        // Words 0 and 1 hold the same bias, as do 2 and 3.
        const auto b = bit_cast<Pair>(biases[n][i / 2 * 2]), r = bit_cast<Pair>(residuals[n][i]);
        const float* pair = sums + n * 8 + i * 2;
        results[i] = pack<Result>(apply_epilogue<P>(pair[0], widen(b[0]), widen(r[0])),
                                  apply_epilogue<P>(pair[1], widen(b[1]), widen(r[1])));
        if (exists(row, i)) watch_pair(p, results[i], biases[n][i / 2 * 2], residuals[n][i]);
      }
      store_fragment(row_in<Result>(slot, n), results);
    }
  }

  // A lane's four pairs of a block, in the order of its sums. Only 16-bit ones can move as a fragment.

  template <typename T>
  using Pairs = Vector<Unsigned<Vector<T, 2>>, 4>;

  template <typename T>
  static INGOT_DEVICE auto& pair_in(u32 slot, int block, int i) {
    // The swizzle flips only bits that number the pieces of a row, so one address serves for all.
    const u32 first = place_in<T>(slot, lane_index() / 4, lane_index() % 4 * 2);
    const int across = (block * 16 + i / 2 * 8) * sizeof(T), down = i % 2 * 8 * P::chunk_columns * sizeof(T);
    return *shared_at<Unsigned<Vector<T, 2>>>((first ^ (across & ~15)) + across % 16 + down);
  }

  template <typename T>
  static INGOT_DEVICE Pairs<T> load_pairs(u32 slot, int block) {
    if constexpr (sizeof(T) == 2) {
      return load_fragment(row_in<T>(slot, block));
    } else {
      return {pair_in<T>(slot, block, 0), pair_in<T>(slot, block, 1), pair_in<T>(slot, block, 2),
              pair_in<T>(slot, block, 3)};
    }
  }

  template <typename T>
  static INGOT_DEVICE void store_pairs(u32 slot, int block, const Pairs<T>& pairs) {
    if constexpr (sizeof(T) == 2) {
      store_fragment(row_in<T>(slot, block), pairs);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) pair_in<T>(slot, block, i) = pairs[i];
    }
  }

  /// All results wait in registers for the last read, since they may be wider or narrower than the residual.
  template <typename Sum>
  INGOT_DEVICE void finish_quantized_chunk(const Sum* sums, int row, int column, u32 slot) const {
    const float* biases = shared_at<float>(terms) + column + lane_index() % 4 * 2;
    Pairs<Result> results[blocks];
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      Pairs<Residual> residuals = {};
      if constexpr (P::has_residual) residuals = load_pairs<Residual>(slot, n);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int at = n * 16 + i / 2 * 8;
        const Vector<float, 2> bias = load<2>(biases + at), scale = load<2>(biases + P::tile_columns + at);
        float pair[2];
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const float sum = float(sums[n * 8 + i * 2 + j]) * scale[j];
          pair[j] = quant_params.steps_of<Result>(
              apply_epilogue<P>(sum, bias[j], quant_params.real_of<Residual>(residuals[i], j)));
        }
        results[n][i] = bit_cast<Unsigned<Vector<Result, 2>>>(round_to<Result>(pair));
        if (exists(row, i)) watch_pair(p, results[n][i], 0, residuals[i]);
      }
    }
    if constexpr (sizeof(Result) != sizeof(Residual)) __syncwarp();
#pragma unroll
    for (int n = 0; n < blocks; ++n) store_pairs<Result>(slot, n, results[n]);
  }

  INGOT_DEVICE void store_results(const Tile& tile, const Sums& sums) {
    if constexpr (P::has_bias) await_copies<0>();

#pragma unroll
    for (int chunk = 0; chunk < chunks; ++chunk) {
      if (P::has_residual && chunk % P::slots == 0) {
        if (chunk > 0) fetch_residual(tile, chunk);
        await_phase(barrier, parity);
        parity ^= 1;
      }
      if (!P::has_residual && is_elected()) await_box_reads<P::slots - 1>();
      __syncwarp();
      const u32 slot = staging + chunk % P::slots * chunk_bytes;
      const int column = chunk % across * P::chunk_columns;
      if constexpr (P::quantized) {
        finish_quantized_chunk(&sums[chunk / across][column / 2], row_of(tile, chunk), column, slot);
      } else {
        finish_chunk(&sums[chunk / across][column / 2], row_of(tile, chunk), column, slot);
      }
      publish_to_copy_engine();
      __syncwarp();
      if (is_elected()) store_box(p.out_map, slot, column_of<Result>(tile, chunk), row_of(tile, chunk), tile.batch);
    }
  }
};
