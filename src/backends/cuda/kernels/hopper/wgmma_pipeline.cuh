#pragma once

#include "gemm.cuh"
#include "wgmma.cuh"

/// Loads one K tile of A with TMA. The map counts 2-byte units, or floats where it rounds to TF32.
template <typename P>
INGOT_DEVICE void load_a_tile(const P& p, u32 to, u32 barrier, const Tile& tile, int k_tile) {
  constexpr int k_tile_units = P::tile_k / (sizeof(typename P::Element) == 1 ? 2 : 1);
  constexpr int k_tiles_per_tap = (P::channels + P::tile_k - 1) / P::tile_k;
  if constexpr (P::is_convolution) {
    const int tap = udiv(k_tile, k_tiles_per_tap), tap_line = udiv(tap, p.window_x);
    const int line = udiv(tile.row, p.out_x), plane = udiv(line, p.out_y);
    const int channel = (tile.batch * k_tiles_per_tap + umod(k_tile, k_tiles_per_tap)) * k_tile_units;
    const int x = umod(tile.row, p.out_x) * p.stride_x - p.pad_x, y = umod(line, p.out_y) * p.stride_y - p.pad_y;
    const int tap_x = umod(tap, p.window_x) * p.dilation_x;
    if constexpr (P::is_flat) {
      tma_load_im2col(to, p.a_map, barrier, {channel, x, y, plane}, {tap_x, tap_line * p.dilation_y});
    } else {
      tma_load_im2col(to, p.a_map, barrier,
                      {channel, x, y, umod(plane, p.out_z) * p.stride_z - p.pad_z, udiv(plane, p.out_z)},
                      {tap_x, umod(tap_line, p.window_y) * p.dilation_y, udiv(tap_line, p.window_y) * p.dilation_z});
    }
  } else {
    tma_load(to, p.a_map, barrier, {k_tile * k_tile_units, tile.row, P::a_is_batched ? tile.batch : 0});
  }
}

// The main loop of both Hopper GEMMs. One producer thread fills a ring of stages with TMA, each with one K tile of A
// and B. Teams of `team_warpgroups` consumer warpgroups run `wgmma` on a stage, and release it. Where
// `multicast_blocks` is 2, a cluster's blocks take adjacent tiles along M, and each multicasts half of B to both.
//
// Shared memory holds the ring, then whatever the kernel needs, then the mbarriers from `P::barriers_at`.

template <typename P>
struct Pipeline {
  using T = typename P::Element;
  static constexpr int swizzle_bytes = P::tile_k * sizeof(T);
  static constexpr int a_bytes = P::tile_m * swizzle_bytes;
  static constexpr int stage_bytes = a_bytes + P::tile_n * swizzle_bytes;
  static constexpr int row_blocks = P::tile_m / P::team_warpgroups / 64;
  static constexpr int k_tiles_per_tap = (P::channels + P::tile_k - 1) / P::tile_k;
  static constexpr int k_tiles = P::k / P::channels * k_tiles_per_tap;
  static_assert(P::stages > 1 || k_tiles <= P::splits, "a stage is released only once the next one has been issued");
  using Accumulators = AccumulatorOf<T>[row_blocks][P::tile_n / 2];

  const P& p;
  const u32 ring = shared_address(dynamic_shared());
  const int multicast_rank = blockIdx.x % P::multicast_blocks;
  int stage = 0, parity = 0;  ///< This thread's pipeline state.

  /// TMA's out-of-bounds fill is far slower than its copy, so a tile that overhangs the result is shifted back, and
  /// recomputes part of its neighbour.
  INGOT_DEVICE Tile shifted_in_bounds(Tile tile) const {
    tile.row = most(0, least(tile.row, p.m - P::tile_m));
    if constexpr (P::results_are_aligned) tile.column = most(0, least(tile.column, p.n - P::tile_n));
    return tile;
  }

  INGOT_DEVICE u32 full_barrier(int index) const { return ring + P::barriers_at + index * 8; }
  INGOT_DEVICE u32 empty_barrier(int index) const { return full_barrier(P::stages + index); }
  INGOT_DEVICE u32 spare_barrier(int index) const { return full_barrier(2 * P::stages + index); }

  INGOT_DEVICE void advance() {
    if (++stage == P::stages) {
      stage = 0;
      parity ^= 1;
    }
  }

  /// Passes over the stages of another team's tile.
  INGOT_DEVICE void skip_tile() {
    parity ^= udiv(stage + k_tiles, P::stages) & 1;
    stage = umod(stage + k_tiles, P::stages);
  }

  /// Called by every thread of the cluster. Each spare barrier takes one arrival.
  template <int spare_barriers, bool is_cluster>
  INGOT_DEVICE void set_up() const {
    if (threadIdx.x == 0) {
#pragma unroll
      for (int index = 0; index < P::stages; ++index) {
        mbarrier_init(full_barrier(index), 1);
        mbarrier_init(empty_barrier(index), P::team_warpgroups * 4 * P::multicast_blocks);
      }
#pragma unroll
      for (int index = 0; index < spare_barriers; ++index) mbarrier_init(spare_barrier(index), 1);
      fence_mbarrier_init();
    } else if (threadIdx.x == 32) {
      prefetch_tensor_map(p.b_map);
      prefetch_tensor_map(p.a_map);
    }
    __syncthreads();
    if constexpr (is_cluster) cluster_sync();
  }

  // The producer.

  /// The map of B counts 2-byte units, or floats where it rounds to TF32.
  static constexpr int unit_bytes = sizeof(T) == 4 ? 4 : 2, k_tile_units = swizzle_bytes / unit_bytes;

  static INGOT_DEVICE int k_coordinate(int k_tile) {
    if constexpr (P::channels % P::tile_k == 0) return k_tile * k_tile_units;
    return udiv(k_tile, k_tiles_per_tap) * int(P::channels * sizeof(T) / unit_bytes) +
           umod(k_tile, k_tiles_per_tap) * k_tile_units;
  }

  /// Calls `visit` with the coordinates in B's map of a K tile, from the tile's column `offset` on.
  template <typename Visit>
  static INGOT_DEVICE void at_weights(const Tile& tile, int k_tile, int offset, Visit visit) {
    if constexpr (P::stores_directly) {
      const int at[] = {k_coordinate(k_tile), 0, 0, 0, (tile.column + offset) / (4 * P::vector)};
      visit(at);
    } else {
      const int at[] = {k_coordinate(k_tile), tile.column + offset, P::b_is_batched ? tile.batch : 0};
      visit(at);
    }
  }

  INGOT_DEVICE void load_b(const Tile& tile, int k_tile, int into) const {
    constexpr int share = P::tile_n / P::multicast_blocks;
    const u32 to = ring + into * stage_bytes + a_bytes + multicast_rank * share * swizzle_bytes;
    // The box of A has at most M rows. The stage's other rows are uninitialised, and their results are not stored.
    mbarrier_arrive_expect_tx(full_barrier(into), (p.box_rows + P::tile_n) * swizzle_bytes);
    at_weights(tile, k_tile, multicast_rank * share, [&](const auto& at) {
      if constexpr (P::multicast_blocks > 1) {
        tma_load_multicast(to, p.b_map, full_barrier(into), at, P::multicast_blocks);
      } else {
        tma_load(to, p.b_map, full_barrier(into), at);
      }
    });
  }

  /// Issues the loads of B for the block's first tile while the previous kernel still runs (PDL), then waits for that
  /// kernel. Returns the first K tile that it did not load.
  INGOT_DEVICE int load_weights_early(const Tile& tile, int first, int end) const {
    const int loaded = P::b_is_constant ? least(first + P::stages, end) : first;
#pragma unroll 1
    for (int k_tile = first; k_tile < loaded; ++k_tile) load_b(tile, k_tile, k_tile - first);
    if constexpr (P::prefetches_weights) {
      // The tiles that share these weights divide the L2 prefetch of the rest.
      const int turn = udiv(tile.row + P::tile_m - 1, P::tile_m), turns = udiv(p.m + P::tile_m - 1, P::tile_m);
#pragma unroll 1
      for (int k_tile = loaded + turn; k_tile < end; k_tile += turns) {
        at_weights(tile, k_tile, 0, [&](const auto& at) { tma_prefetch(p.b_map, at); });
      }
    }
    await_previous_kernel();
    return loaded;
  }

  INGOT_DEVICE void produce(const Tile& tile, int first, int end, int weights_loaded) {
#pragma unroll 1
    for (int k_tile = first; k_tile < end; ++k_tile, advance()) {
      if (k_tile >= weights_loaded) {
        mbarrier_wait(empty_barrier(stage), parity ^ 1);
        load_b(tile, k_tile, stage);
      }
      load_a_tile(p, ring + stage * stage_bytes, full_barrier(stage), tile, k_tile);
    }
  }

  /// The producer's tail: a block must not exit while its peer may still arrive on its mbarriers.
  INGOT_DEVICE void drain() {
    for (int i = 0; i < P::stages; ++i, advance()) mbarrier_wait(empty_barrier(stage), parity ^ 1);
  }

  // The consumers.

  INGOT_DEVICE void consumer_release(int index) const {
    if constexpr (P::multicast_blocks > 1) {
      if (lane_index() < P::multicast_blocks) mbarrier_arrive_remote(empty_barrier(index), lane_index());
    } else {
      if (lane_index() == 0) mbarrier_arrive(empty_barrier(index));
    }
  }

  /// Multiplies the next `count` stages, at least one, and calls `after_issue(k_tile)` while each one's `wgmma`s run.
  /// `warpgroup` counts within the team.
  template <typename AfterIssue>
  INGOT_DEVICE void consume(Accumulators& acc, int warpgroup, int count, AfterIssue after_issue) {
    int previous = 0;
#pragma unroll 1
    for (int k_tile = 0; k_tile < count; ++k_tile, advance()) {
      const u64 a =
          smem_descriptor<swizzle_bytes>(ring + stage * stage_bytes + warpgroup * row_blocks * 64 * swizzle_bytes);
      const u64 b = smem_descriptor<swizzle_bytes>(ring + stage * stage_bytes + a_bytes);
      mbarrier_wait(full_barrier(stage), parity);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < swizzle_bytes / 32; ++k) {
#pragma unroll
        for (int m = 0; m < row_blocks; ++m) {
          // A descriptor's address counts in 16 bytes.
          wgmma<T>(acc[m], a + (m * 64 * swizzle_bytes + k * 32) / 16, b + k * 2, k_tile > 0 || k > 0);
        }
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (k_tile > 0) consumer_release(previous);
      previous = stage;
      after_issue(k_tile);
    }
    wgmma_wait<0>();
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) fence_operand(acc[m]);
    consumer_release(previous);
  }
};
