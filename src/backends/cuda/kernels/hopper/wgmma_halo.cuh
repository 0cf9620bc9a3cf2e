#pragma once

#include "channel_sums.cuh"
#include "direct_epilogue.cuh"
#include "stage_ring.cuh"
#include "wgmma.cuh"

// A convolution of stride 1 on Hopper, for layers with few filters, where im2col would be bound by L2. TMA loads a tile
// of the image with its halo once, and each tap's `wgmma` reads it at an offset. That works because the swizzle depends
// only on an address's bits. The weights stay in shared memory if they fit, and else stream through it a tap at a time.
//
// A block keeps to one tile of filters. Its two consumer warpgroups take turns (ping-pong) on tiles of pixels, each of
// `blocks_x` x `blocks_y` blocks of 64.

template <typename P>
struct HaloConv {
  using T = typename P::Element;
  static constexpr int row_bytes = P::tile_k * sizeof(T), b_bytes = P::tile_n * row_bytes;
  static constexpr int row_blocks = P::blocks_x * P::blocks_y, block_y = 64 / P::block_x;
  static constexpr int slices = (P::channels + P::tile_k - 1) / P::tile_k, taps = P::window_y * P::window_x;
  static constexpr int patches = P::window_z * slices;  ///< For one tile.
  using Accumulators = AccumulatorOf<T>[row_blocks][P::tile_n / 2];

  struct Corner {
    int x, y, z, image;
  };

  const P& p;
  const u32 first_patch = shared_address(dynamic_shared()), weights = first_patch + P::a_stages * P::patch_bytes;
  StageRing<P::a_stages> a_ring = {first_patch + P::barriers_at};
  StageRing<P::b_stages> b_ring = {a_ring.barriers + a_ring.barrier_bytes};
  const int column_tiles = (P::n + P::tile_n - 1) / P::tile_n;
  const int group = blockIdx.y / column_tiles, first_column = blockIdx.y % column_tiles * P::tile_n;

  INGOT_DEVICE Corner corner_of(int tile) const {
    constexpr int tile_x = P::blocks_x * P::block_x, tile_y = P::blocks_y * block_y;
    const int across = udiv(p.out_x + tile_x - 1, tile_x), down = udiv(p.out_y + tile_y - 1, tile_y);
    tile = in_direction(p.backwards, tile, p.tiles);
    const int line = udiv(tile, across), plane = udiv(line, down);
    return {umod(tile, across) * tile_x, umod(line, down) * tile_y, umod(plane, p.out_z), udiv(plane, p.out_z)};
  }

  INGOT_DEVICE void load_weights(u32 to, int patch, int tap) const {
    const int k = (patch / slices * taps + tap) * P::channels + patch % slices * P::tile_k;
    tma_load(to, p.b_map, b_ring.full(), {u16_units<T>(k), 0, 0, 0, (group * P::n + first_column) / (4 * P::vector)});
  }

  INGOT_DEVICE void produce() {
    if constexpr (!P::b_is_constant) await_previous_kernel();
    if constexpr (P::keeps_weights) {
      b_ring.acquire(patches * taps * b_bytes);
#pragma unroll 1
      for (int i = 0; i < patches * taps; ++i) load_weights(weights + i * b_bytes, i / taps, i % taps);
    }
    if constexpr (P::b_is_constant) await_previous_kernel();
#pragma unroll 1
    for (int tile = blockIdx.x; tile < p.tiles; tile += gridDim.x) {
      const Corner corner = corner_of(tile);
#pragma unroll 1
      for (int patch = 0; patch < patches; ++patch, a_ring.advance()) {
        const int z = corner.z - p.pad_z + patch / slices * P::dilation_z;
        a_ring.acquire(P::patch_x * P::patch_y * row_bytes);
        tma_load(first_patch + a_ring.stage * P::patch_bytes, p.a_map, a_ring.full(),
                 {patch % slices * (row_bytes / 2), group, corner.x - p.pad_x, corner.y - p.pad_y,
                  u32(z) < u32(p.in_z) ? corner.image * p.in_z + z : -1});
#pragma unroll 1
        for (int tap = 0; tap < taps && !P::keeps_weights; ++tap, b_ring.advance()) {
          b_ring.acquire(b_bytes);
          load_weights(weights + b_ring.stage * b_bytes, patch, tap);
        }
      }
    }
  }

  INGOT_DEVICE void multiply_tap(Accumulators& acc, u32 first_pixel, u32 tap_weights, bool is_first) const {
    constexpr int eight_rows = (P::block_x == 8 ? P::patch_x : 8) * row_bytes;
    const u64 a = smem_descriptor<row_bytes, eight_rows>(first_pixel), b = smem_descriptor<row_bytes>(tap_weights);
#pragma unroll
    for (int k = 0; k < row_bytes / 32; ++k) {
#pragma unroll
      for (int m = 0; m < row_blocks; ++m) {
        const int pixel = m / P::blocks_x * block_y * P::patch_x + m % P::blocks_x * P::block_x;
        wgmma<T>(acc[m], a + (pixel * row_bytes + k * 32) / 16, b + k * 2, !is_first || k > 0);
      }
    }
  }

  /// Calls `after_issue` once the last `wgmma` has been issued.
  template <typename AfterIssue>
  INGOT_DEVICE void multiply(Accumulators& acc, AfterIssue after_issue) {
    // The empty mbarriers of the stages that the `wgmma`s in flight read, or 0.
    u32 a_in_use = 0, b_in_use = 0;
    const auto release = [](u32& barrier) {
      if (barrier != 0 && lane_index() == 0) mbarrier_arrive(barrier);
      barrier = 0;
    };
#pragma unroll 1
    for (int patch = 0; patch < patches; ++patch, a_ring.advance()) {
      a_ring.await();
#pragma unroll 1
      for (int tap_y = 0; tap_y < P::window_y; ++tap_y) {
        const u32 line = first_patch + a_ring.stage * P::patch_bytes + tap_y * P::dilation_y * P::patch_x * row_bytes;
#pragma unroll
        for (int tap_x = 0; tap_x < P::window_x; ++tap_x) {
          const int index = patch * taps + tap_y * P::window_x + tap_x;
          if constexpr (!P::keeps_weights) b_ring.await();
          wgmma_fence();
          multiply_tap(acc, line + tap_x * P::dilation_x * row_bytes,
                       weights + (P::keeps_weights ? index : b_ring.stage) * b_bytes, index == 0);
          wgmma_commit();
          if (P::keeps_weights && tap_x > 0) continue;
          wgmma_wait<1>();
          release(a_in_use);
          if constexpr (!P::keeps_weights) {
            release(b_in_use);
            b_in_use = b_ring.empty();
            b_ring.advance();
          }
        }
      }
      a_in_use = a_ring.empty();
    }
    after_issue();
    wgmma_wait<0>();
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) fence_operand(acc[m]);
    release(a_in_use);
    release(b_in_use);
  }

  /// The row of the result for this lane's upper or lower pixel of a block, or M if that is outside the image.
  INGOT_DEVICE int row_of(const Corner& corner, int m, int half) const {
    const int pixel = threadIdx.x % 128 / 32 * 16 + half * 8 + lane_index() / 4;
    const int x = corner.x + m % P::blocks_x * P::block_x + pixel % P::block_x;
    const int y = corner.y + m / P::blocks_x * block_y + pixel / P::block_x;
    return x < p.out_x && y < p.out_y ? ((corner.image * p.out_z + corner.z) * p.out_y + y) * p.out_x + x : p.m;
  }

  INGOT_DEVICE void skip_tile() {
    a_ring.skip(patches);
    if constexpr (!P::keeps_weights) b_ring.skip(patches * taps);
  }

  INGOT_DEVICE void consume(int team) {
    await_previous_kernel();
    if constexpr (P::keeps_weights) b_ring.await();
    if (team == 1) skip_tile();
    ChannelSums<P> sums = {p, team, first_column};
#pragma unroll 1
    for (int tile = blockIdx.x + team * gridDim.x; tile < p.tiles; tile += 2 * gridDim.x, skip_tile()) {
      const Corner corner = corner_of(tile);
      if constexpr (P::sums_channels) sums.finish_images(corner.image);
      if (tile != blockIdx.x) named_barrier_sync(1 + team, 256);
      Accumulators acc;
      multiply(acc, [&] {
        if (tile + gridDim.x < p.tiles) named_barrier_arrive(2 - team, 256);
      });
      store_directly(
          p, group, first_column, acc, [&](int m, int half) { return row_of(corner, m, half); },
          [&](int v, const auto& results) {
            if constexpr (P::sums_channels) sums.add(v, results);
          });
    }
    if constexpr (P::sums_channels) sums.finish_images(p.images);
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    const int warp = warp_index();
    if (warp == 0) {
      a_ring.set_up(4);
      b_ring.set_up(4);
      fence_mbarrier_init();
    } else if (threadIdx.x == 32) {
      prefetch_tensor_map(p.b_map);
      prefetch_tensor_map(p.a_map);
    }
    __syncthreads();
    if (warp >= 8) {
      if constexpr (P::reallocates_registers) warpgroup_reg_dealloc<40>();
      if (warp == 8 && elect_one()) produce();
    } else {
      if constexpr (P::reallocates_registers) warpgroup_reg_alloc<232>();
      consume(warp / 4);
    }
  }
};

template <typename P>
INGOT_DEVICE void wgmma_halo(const P& p) {
  HaloConv<P>{p}.run();
}
