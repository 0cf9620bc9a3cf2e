#pragma once

#include "chunk_epilogue.cuh"
#include "wgmma_pipeline.cuh"

/// One warp's epilogue in the persistent GEMM. It stages chunks of 16 x `chunk_n` outputs in `slots` buffers of shared
/// memory, and stores them with TMA. The residual is loaded into the same buffers, `slots` chunks at a time.
template <typename P>
struct WarpEpilogue {
  using Result = typename P::Result;
  using Residual = typename P::Residual;
  using Accumulators = typename Pipeline<P>::Accumulators;
  static constexpr int chunk_bytes =
      16 * P::chunk_n * (sizeof(Result) > sizeof(Residual) ? sizeof(Result) : sizeof(Residual));
  static constexpr int across = P::tile_n / P::chunk_n;
  static constexpr int chunks = Pipeline<P>::row_blocks * across;

  const P& p;
  ChunkEpilogue<P, P::tile_n> math;
  const u32 staging, barrier;
  const int first_row;  ///< Within the tile.
  int parity = 0;

  INGOT_DEVICE int row_of(const Tile& tile, int chunk) const { return tile.row + first_row + chunk / across * 64; }
  template <typename T>
  INGOT_DEVICE int column_of(const Tile& tile, int chunk) const {
    return u16_units<T>(tile.column + chunk % across * P::chunk_n);
  }

  INGOT_DEVICE void fetch_residual(const Tile& tile, int first_chunk = 0) const {
    if constexpr (P::has_residual) {
      const int batch = P::residual_is_batched ? tile.batch : 0;
      if (elect_one()) {
        tma_store_wait<0>();
        mbarrier_arrive_expect_tx(barrier, P::slots * 16 * P::chunk_n * sizeof(Residual));
#pragma unroll
        for (int slot = 0; slot < P::slots; ++slot) {
          const int chunk = first_chunk + slot;
          tma_load(staging + slot * chunk_bytes, p.residual_map, barrier,
                   {column_of<Residual>(tile, chunk), row_of(tile, chunk), batch});
        }
#pragma unroll
        for (int chunk = P::slots; chunk < chunks && first_chunk == 0; ++chunk) {
          tma_prefetch(p.residual_map, {column_of<Residual>(tile, chunk), row_of(tile, chunk), batch});
        }
      }
      __syncwarp();
    }
  }

  INGOT_DEVICE void store_results(const Tile& tile, const Accumulators& acc) {
    if constexpr (P::has_bias) cp_async_wait<0>();

#pragma unroll
    for (int chunk = 0; chunk < chunks; ++chunk) {
      if (P::has_residual && chunk % P::slots == 0) {
        if (chunk > 0) fetch_residual(tile, chunk);
        mbarrier_wait(barrier, parity);
        parity ^= 1;
      }
      if (!P::has_residual && elect_one()) tma_store_wait<P::slots - 1>();
      __syncwarp();
      const u32 slot = staging + chunk % P::slots * chunk_bytes;
      const int column = chunk % across * P::chunk_n;
      math.finish(&acc[chunk / across][column / 2], row_of(tile, chunk), column, slot);
      fence_proxy_async();
      __syncwarp();
      if (elect_one()) tma_store(p.out_map, slot, column_of<Result>(tile, chunk), row_of(tile, chunk), tile.batch);
    }
  }
};
