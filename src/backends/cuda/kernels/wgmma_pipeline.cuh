#pragma once

#include "product.cuh"
#include "wgmma.cuh"

// The main loop of both Hopper products. One thread, the producer, has the copy engine fill a ring of stages, each with
// `tile_depth` of a tile's factors. Teams of `team_groups` warpgroups multiply them, and hand the stages back.
// Where `sharers` is 2, the blocks of a cluster take neighbouring rows, and each loads half of `b` for both.
//
// Shared memory holds the ring, then whatever the kernel needs, then barriers from `P::barriers_at`.

template <typename P>
struct Pipeline {
  using T = typename P::Element;
  static constexpr int span = P::tile_depth * sizeof(T);
  static constexpr int a_bytes = P::tile_rows * span;
  static constexpr int stage_bytes = a_bytes + P::tile_columns * span;
  static constexpr int row_blocks = P::tile_rows / P::team_groups / 64;
  static constexpr int steps_a_tap = (P::channels + P::tile_depth - 1) / P::tile_depth;
  static constexpr int steps = P::depth / P::channels * steps_a_tap;
  static_assert(P::stages > 1 || steps <= P::splits, "a stage is handed back only once the next is under way");
  using Sums = SumOf<T>[row_blocks][P::tile_columns / 2];

  const P& p;
  const u32 ring = shared_address(dynamic_shared());
  const int sharer = blockIdx.x % P::sharers;
  int stage = 0, parity = 0;  ///< This thread's place in the ring.

  /// The copy engine fills in zeros far more slowly than it copies, so a tile that overhangs the result moves back,
  /// and repeats some of its neighbour's work.
  INGOT_DEVICE Tile moved_inside(Tile tile) const {
    tile.row = most(0, least(tile.row, p.rows - P::tile_rows));
    if constexpr (P::results_are_aligned) tile.column = most(0, least(tile.column, p.columns - P::tile_columns));
    return tile;
  }

  INGOT_DEVICE u32 filled(int index) const { return ring + P::barriers_at + index * 8; }
  INGOT_DEVICE u32 emptied(int index) const { return filled(P::stages + index); }
  INGOT_DEVICE u32 spare_barrier(int index) const { return filled(2 * P::stages + index); }

  INGOT_DEVICE void advance() {
    if (++stage == P::stages) {
      stage = 0;
      parity ^= 1;
    }
  }

  /// Passes over the stages of another team's tile.
  INGOT_DEVICE void skip_tile() {
    parity ^= udiv(stage + steps, P::stages) & 1;
    stage = umod(stage + steps, P::stages);
  }

  /// Called by every thread of the cluster. Each spare barrier takes one arrival.
  template <int spare_barriers, bool is_cluster>
  INGOT_DEVICE void set_up() const {
    if (threadIdx.x == 0) {
#pragma unroll
      for (int index = 0; index < P::stages; ++index) {
        init_barrier(filled(index), 1);
        init_barrier(emptied(index), P::team_groups * 4 * P::sharers);
      }
#pragma unroll
      for (int index = 0; index < spare_barriers; ++index) init_barrier(spare_barrier(index), 1);
      publish_barriers();
    } else if (threadIdx.x == 32) {
      prefetch_map(p.b_map);
      prefetch_map(p.a_map);
    }
    __syncthreads();
    if constexpr (is_cluster) sync_cluster();
  }

  // The producer.

  static INGOT_DEVICE int depth_of(int step) {
    if constexpr (P::channels % P::tile_depth == 0) return step * (span / 2);
    return udiv(step, steps_a_tap) * pairs_in<T>(P::channels) + umod(step, steps_a_tap) * (span / 2);
  }

  INGOT_DEVICE void load_b(const Tile& tile, int step, int into) const {
    constexpr int share = P::tile_columns / P::sharers;
    const u32 to = ring + into * stage_bytes + a_bytes + sharer * share * span;
    const int batch = P::b_is_batched ? tile.batch : 0;
    // The box of `a` is no taller than the matrix. The stage's other rows hold anything, and their sums go unused.
    arrive_expecting(filled(into), (p.box_rows + P::tile_columns) * span);
    if constexpr (P::sharers > 1) {
      broadcast_box(to, p.b_map, filled(into), depth_of(step), tile.column + sharer * share, batch, P::sharers);
    } else {
      load_box(to, p.b_map, filled(into), depth_of(step), tile.column, batch);
    }
  }

  INGOT_DEVICE void load_a(const Tile& tile, int step) const {
    const u32 to = ring + stage * stage_bytes;
    if constexpr (P::is_convolution) {
      const int tap = udiv(step, steps_a_tap), line = udiv(tile.row, p.out_x);
      load_tap(to, p.a_map, filled(stage), umod(step, steps_a_tap) * (span / 2),
               umod(tile.row, p.out_x) * p.stride_x - p.pad_x, umod(line, p.out_y) * p.stride_y - p.pad_y,
               udiv(line, p.out_y), umod(tap, p.window_x) * p.dilation_x, udiv(tap, p.window_x) * p.dilation_y);
    } else {
      load_box(to, p.a_map, filled(stage), step * (span / 2), tile.row, P::a_is_batched ? tile.batch : 0);
    }
  }

  /// Starts on the weights of the block's first tile while the previous kernel still runs, then waits for that one.
  /// Returns the step up to which they are loaded.
  INGOT_DEVICE int load_weights_early(const Tile& tile, int first, int end) const {
    const int loaded = P::b_is_constant ? least(first + P::stages, end) : first;
#pragma unroll 1
    for (int step = first; step < loaded; ++step) load_b(tile, step, step - first);
    if constexpr (P::prefetches_weights) {
      // The tiles that need the same weights take turns to bring the rest into the cache.
      const int turn = udiv(tile.row + P::tile_rows - 1, P::tile_rows),
                turns = udiv(p.rows + P::tile_rows - 1, P::tile_rows);
#pragma unroll 1
      for (int step = loaded + turn; step < end; step += turns) {
        prefetch_box(p.b_map, depth_of(step), tile.column, P::b_is_batched ? tile.batch : 0);
      }
    }
    await_previous_kernel();
    return loaded;
  }

  INGOT_DEVICE void produce(const Tile& tile, int first, int end, int weights_loaded) {
#pragma unroll 1
    for (int step = first; step < end; ++step, advance()) {
      if (step >= weights_loaded) {
        await_phase(emptied(stage), parity ^ 1);
        load_b(tile, step, stage);
      }
      load_a(tile, step);
    }
  }

  /// A block must outlive the arrivals that its partner sends it.
  INGOT_DEVICE void drain() {
    for (int i = 0; i < P::stages; ++i, advance()) await_phase(emptied(stage), parity ^ 1);
  }

  // The consumers.

  INGOT_DEVICE void hand_back(int index) const {
    if constexpr (P::sharers > 1) {
      if (lane_index() < P::sharers) arrive_in_block(emptied(index), lane_index());
    } else {
      if (lane_index() == 0) arrive(emptied(index));
    }
  }

  /// Multiplies the next `count` stages, of which there is at least one, calling `meanwhile(step)` as each is under
  /// way. `group` is the warpgroup's number in its team.
  template <typename Meanwhile>
  INGOT_DEVICE void consume(Sums& sums, int group, int count, Meanwhile meanwhile) {
    int previous = 0;
#pragma unroll 1
    for (int step = 0; step < count; ++step, advance()) {
      const u64 a = describe_tile<span>(ring + stage * stage_bytes + group * row_blocks * 64 * span);
      const u64 b = describe_tile<span>(ring + stage * stage_bytes + a_bytes);
      await_phase(filled(stage), parity);
      begin_products();
#pragma unroll
      for (int k = 0; k < span / 32; ++k) {
#pragma unroll
        for (int m = 0; m < row_blocks; ++m) {
          // A descriptor's address counts in 16 bytes.
          wgmma<T>(sums[m], a + (m * 64 * span + k * 32) / 16, b + k * 2, step > 0 || k > 0);
        }
      }
      commit_products();
      await_products<1>();
      if (step > 0) hand_back(previous);
      previous = stage;
      meanwhile(step);
    }
    await_products<0>();
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) pin(sums[m]);
    hand_back(previous);
  }
};
