#pragma once

#include "direct_epilogue.cuh"
#include "wgmma_epilogue.cuh"

// The persistent, warp-specialised GEMM for large problems on Hopper. A block stays on its SM and loops over tiles, so
// the producer runs ahead. A team is the consumer warpgroups that share a tile. One team is CUTLASS's cooperative
// schedule; two are its ping-pong, in which one's epilogue overlaps the other's main loop.

template <typename P>
struct PersistentGemm {
  using Epilogue = WarpEpilogue<P>;
  static constexpr int team_warps = P::team_warpgroups * 4;
  static constexpr int consumer_warps = P::teams * team_warps;
  static constexpr int k_tiles = Pipeline<P>::k_tiles;

  const P& p;
  Pipeline<P> pipeline = {p};
  const int first_tile = blockIdx.x / P::multicast_blocks, tile_step = gridDim.x / P::multicast_blocks;

  INGOT_DEVICE Tile tile_of(int index) const {
    Tile tile = tile_at<P::tile_m * P::multicast_blocks, P::tile_n>(p, index);
    tile.row += pipeline.multicast_rank * P::tile_m;
    return pipeline.shifted_in_bounds(tile);
  }

  INGOT_DEVICE void produce() {
    int weights_loaded = pipeline.load_weights_early(tile_of(first_tile), 0, k_tiles);
#pragma unroll 1
    for (int index = first_tile; index < p.tiles; index += tile_step) {
      pipeline.produce(tile_of(index), 0, k_tiles, weights_loaded);
      weights_loaded = 0;
    }
    if constexpr (P::multicast_blocks > 1) pipeline.drain();
  }

  INGOT_DEVICE void consume(int warp) {
    const int team = P::teams == 1 ? 0 : warp / team_warps, warpgroup = warp % team_warps / 4;
    const u32 staging = pipeline.ring + P::stages * Pipeline<P>::stage_bytes;
    const u32 biases = staging + consumer_warps * P::slots * Epilogue::chunk_bytes;
    Epilogue epilogue = {p,
                         {p, biases + warp * ChunkEpilogue<P, P::tile_n>::column_param_bytes},
                         staging + warp * P::slots * Epilogue::chunk_bytes,
                         pipeline.spare_barrier(warp),
                         warpgroup * Pipeline<P>::row_blocks * 64 + warp % 4 * 16};
    if (!P::stores_directly && threadIdx.x == 0) {
      prefetch_tensor_map(p.out_map);
      if constexpr (P::has_residual) prefetch_tensor_map(p.residual_map);
    }
    await_previous_kernel();
    epilogue.math.read_quant_params();

    if (team == 1) pipeline.skip_tile();
#pragma unroll 1
    for (int index = first_tile + team * tile_step; index < p.tiles; index += P::teams * tile_step) {
      const Tile tile = tile_of(index);
      if constexpr (!P::stores_directly) epilogue.math.fetch_column_params(tile.batch, tile.column);
      if constexpr (P::teams == 2) {
        if constexpr (!P::stores_directly) epilogue.fetch_residual(tile);
        if (index != first_tile) named_barrier_sync(1 + team, consumer_warps * 32);
      }
      typename Pipeline<P>::Accumulators acc;
      pipeline.consume(acc, warpgroup, k_tiles, [&](int k_tile) {
        // The residual reuses the staging slots, so a single team first gives the last tile's stores time to finish.
        if (!P::stores_directly && P::teams == 1 && k_tile == least(k_tiles / 4, 2)) epilogue.fetch_residual(tile);
        if (P::teams == 2 && k_tile == k_tiles - 1 && index + tile_step < p.tiles)
          named_barrier_arrive(2 - team, consumer_warps * 32);
      });
      if constexpr (P::stores_directly) {
        const int row = tile.row + epilogue.first_row + lane_index() / 4;
        store_directly(
            p, tile.batch, tile.column, acc, [&](int m, int half) { return row + m * 64 + half * 8; },
            [](int, const auto&) {});
      } else {
        epilogue.store_results(tile, acc);
      }
      if constexpr (P::teams == 2) pipeline.skip_tile();
    }
    if (elect_one()) tma_store_wait<0>();
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    pipeline.template set_up<consumer_warps, (P::multicast_blocks > 1)>();
    const int warp = warp_index();
    if (warp >= consumer_warps) {
      if constexpr (P::consumer_registers > 0) warpgroup_reg_dealloc<P::producer_registers>();
      if (warp == consumer_warps && elect_one()) produce();
    } else {
      if constexpr (P::consumer_registers > 0) warpgroup_reg_alloc<P::consumer_registers>();
      consume(warp);
    }
  }
};

template <typename P>
INGOT_DEVICE void wgmma_persistent(const P& p) {
  PersistentGemm<P>{p}.run();
}
