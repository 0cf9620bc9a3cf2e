#pragma once

#include "wgmma_pipeline.cuh"

// The Hopper product for large problems. A block stays on its multiprocessor and goes through many tiles, so the
// producer is always ahead. With two teams, they take turns at the tensor cores, which hides their epilogues.

/// One warp's epilogue. Results leave in chunks of 16 rows by `chunk_columns`, through `slots` places in shared memory.
/// The residual arrives in the same places, as many chunks at a time as there are.
template <typename P>
struct WarpEpilogue {
  using T = typename P::Element;
  using Sums = typename Pipeline<P>::Sums;
  static constexpr int span = P::chunk_columns * 2;
  static constexpr int chunk_bytes = 16 * span;
  static constexpr int across = P::tile_columns / P::chunk_columns;
  static constexpr int chunks = Pipeline<P>::row_blocks * across;

  const P& p;
  const u32 staging, bias, barrier;
  const int first_row;  ///< Within the tile.
  int parity = 0;

  INGOT_DEVICE int row_of(const Tile& tile, int chunk) const { return tile.row + first_row + chunk / across * 64; }
  INGOT_DEVICE int column_of(const Tile& tile, int chunk) const {
    return tile.column + chunk % across * P::chunk_columns;
  }

  INGOT_DEVICE void fetch_bias(const Tile& tile) const {
    if constexpr (P::has_bias) {
      const int column = lane_index() * 8;
      if (column < P::tile_columns) {
        copy_async<true>(bias + column * 2, p.bias + tile.column + column, tile.column + column < p.columns);
      }
      commit_copies();
    }
  }

  INGOT_DEVICE void fetch_residual(const Tile& tile, int first_chunk = 0) const {
    if constexpr (P::has_residual) {
      const int batch = P::residual_is_batched ? tile.batch : 0;
      if (is_elected()) {
        await_box_reads<0>();
        arrive_expecting(barrier, P::slots * chunk_bytes);
#pragma unroll
        for (int slot = 0; slot < P::slots; ++slot) {
          const int chunk = first_chunk + slot;
          load_box(staging + slot * chunk_bytes, p.residual_map, barrier, column_of(tile, chunk), row_of(tile, chunk),
                   batch);
        }
#pragma unroll
        for (int chunk = P::slots; chunk < chunks && first_chunk == 0; ++chunk) {
          prefetch_box(p.residual_map, column_of(tile, chunk), row_of(tile, chunk), batch);
        }
      }
      __syncwarp();
    }
  }

  /// Finishes the sums from `column` of the tile on, into a slot.
  INGOT_DEVICE void finish_chunk(const float* sums, int column, u32 slot) const {
    constexpr int blocks = P::chunk_columns / 16;
    const int lane = lane_index();
    const auto row_in = [&](int block) {
      return slot + swizzled<span>(lane % 16 * span + lane / 16 * 16 + block * 32);
    };
    Fragment biases[blocks] = {}, residuals[blocks] = {};
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      if constexpr (P::has_bias) biases[n] = load_fragment(bias + (column + n * 16 + lane / 16 * 8) * 2);
      if constexpr (P::has_residual) residuals[n] = load_fragment(row_in(n));
    }
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      Fragment results;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        // Words 0 and 1 hold the same bias, as do 2 and 3.
        const auto b = bit_cast<Vector<T, 2>>(biases[n][i / 2 * 2]), r = bit_cast<Vector<T, 2>>(residuals[n][i]);
        const float* pair = sums + n * 8 + i * 2;
        results[i] = pack<T>(apply_epilogue<P>(pair[0], b[0], r[0]), apply_epilogue<P>(pair[1], b[1], r[1]));
      }
      store_fragment(row_in(n), results);
    }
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
      finish_chunk(&sums[chunk / across][column / 2], column, slot);
      publish_to_copy_engine();
      __syncwarp();
      if (is_elected()) store_box(p.out_map, slot, column_of(tile, chunk), row_of(tile, chunk), tile.batch);
    }
  }
};

template <typename P>
struct PersistentGemm {
  using Epilogue = WarpEpilogue<P>;
  static constexpr int team_warps = P::team_groups * 4;
  static constexpr int consumer_warps = P::teams * team_warps;
  static constexpr int steps = Pipeline<P>::steps;

  const P& p;
  Pipeline<P> pipeline = {p};
  const int first_tile = blockIdx.x / P::sharers, tile_step = gridDim.x / P::sharers;

  INGOT_DEVICE Tile tile_of(int index) const {
    Tile tile = tile_at<P::tile_rows * P::sharers, P::tile_columns>(p, index);
    tile.row += pipeline.sharer * P::tile_rows;
    return pipeline.moved_inside(tile);
  }

  INGOT_DEVICE void produce() {
    int weights_loaded = pipeline.load_weights_early(tile_of(first_tile), 0, steps);
#pragma unroll 1
    for (int index = first_tile; index < p.tiles; index += tile_step) {
      pipeline.produce(tile_of(index), 0, steps, weights_loaded);
      weights_loaded = 0;
    }
    if constexpr (P::sharers > 1) pipeline.drain();
  }

  INGOT_DEVICE void consume(int warp) {
    const int team = P::teams == 1 ? 0 : warp / team_warps, group = warp % team_warps / 4;
    const u32 staging = pipeline.ring + P::stages * Pipeline<P>::stage_bytes;
    const u32 biases = staging + consumer_warps * P::slots * Epilogue::chunk_bytes;
    Epilogue epilogue = {p, staging + warp * P::slots * Epilogue::chunk_bytes, biases + warp * P::tile_columns * 2,
                         pipeline.spare_barrier(warp), group * Pipeline<P>::row_blocks * 64 + warp % 4 * 16};
    if (threadIdx.x == 0) {
      prefetch_map(p.out_map);
      if constexpr (P::has_residual) prefetch_map(p.residual_map);
    }
    await_previous_kernel();

    if (team == 1) pipeline.skip_tile();
#pragma unroll 1
    for (int index = first_tile + team * tile_step; index < p.tiles; index += P::teams * tile_step) {
      const Tile tile = tile_of(index);
      epilogue.fetch_bias(tile);
      if constexpr (P::teams == 2) {
        epilogue.fetch_residual(tile);
        if (index != first_tile) sync_warps(1 + team, consumer_warps * 32);
      }
      typename Pipeline<P>::Sums sums;
      pipeline.consume(sums, group, steps, [&](int step) {
        // A lone team gives its last results time to leave before it asks for their places.
        if (P::teams == 1 && step == least(steps / 4, 2)) epilogue.fetch_residual(tile);
        if (P::teams == 2 && step == steps - 1 && index + tile_step < p.tiles)
          signal_warps(2 - team, consumer_warps * 32);
      });
      epilogue.store_results(tile, sums);
      if constexpr (P::teams == 2) pipeline.skip_tile();
    }
    if (is_elected()) await_box_reads<0>();
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    pipeline.template set_up<consumer_warps, (P::sharers > 1)>();
    const int warp = warp_index();
    if (warp >= consumer_warps) {
      if constexpr (P::consumer_registers > 0) lower_registers<P::producer_registers>();
      if (warp == consumer_warps && is_elected()) produce();
    } else {
      if constexpr (P::consumer_registers > 0) raise_registers<P::consumer_registers>();
      consume(warp);
    }
  }
};

template <typename P>
INGOT_DEVICE void wgmma_persistent(const P& p) {
  PersistentGemm<P>{p}.run();
}
