#pragma once

#include "wgmma_epilogue.cuh"

// The Hopper product for large problems. A block stays on its multiprocessor and goes through many tiles, so the
// producer is always ahead. With two teams, they take turns at the tensor cores, which hides their epilogues.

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
    Epilogue epilogue = {p, staging + warp * P::slots * Epilogue::chunk_bytes, biases + warp * Epilogue::term_bytes,
                         pipeline.spare_barrier(warp), group * Pipeline<P>::row_blocks * 64 + warp % 4 * 16};
    if (threadIdx.x == 0) {
      prefetch_map(p.out_map);
      if constexpr (P::has_residual) prefetch_map(p.residual_map);
    }
    await_previous_kernel();
    if constexpr (P::quantized) epilogue.quant_params = QuantParams::read(p.quant_params);

    if (team == 1) pipeline.skip_tile();
#pragma unroll 1
    for (int index = first_tile + team * tile_step; index < p.tiles; index += P::teams * tile_step) {
      const Tile tile = tile_of(index);
      epilogue.fetch_terms(tile);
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
