#pragma once

#include "wgmma_pipeline.cuh"

// The Hopper product for small problems, whose time is latency. The `splits` blocks of a cluster share one tile's
// depth. Each then owns some of the tile's rows: the others send it their sums for those, and it adds them in order.

template <typename P>
struct SplitGemm {
  static constexpr int consumers = P::team_groups * 128;
  static constexpr int rows_each = (P::tile_rows / 8 + P::splits - 1) / P::splits * 8;
  static constexpr int across = P::tile_columns / 8;
  static constexpr int passes = (rows_each * across + consumers - 1) / consumers;

  const P& p;
  Pipeline<P> pipeline = {p};
  const int split = blockIdx.x % P::splits;
  const Tile tile = pipeline.moved_inside(tile_at<P::tile_rows, P::tile_columns>(p, blockIdx.x / P::splits));
  const int first_step = first_step_of<P>(split, Pipeline<P>::steps);
  const int end_step = first_step_of<P>(split + 1, Pipeline<P>::steps);
  const int own_rows = most(0, least(rows_each, P::tile_rows - split * rows_each));

  /// Where the four sums from `column` on lie in their owner's inbox. A warp sends 512 bytes in one piece, and the
  /// shuffle within those lets the owner read along a row without conflicts.
  static INGOT_DEVICE float* inbox(u32 sender, u32 row, u32 column) {
    const u32 block = column / 16;
    const u32 place = (row * 4 + column % 16 / 4) ^ (block % 2 + block % 4 / 2 * 4);
    return reinterpret_cast<float*>(dynamic_shared() + P::inbox_at) +
           (sender * P::tile_columns + block * 16) * rows_each + place * 4;
  }

  INGOT_DEVICE void send(const SumOf<typename P::Element> (&sums)[P::tile_columns / 2], int warp) const {
    const int lane = lane_index();
    const bool is_odd = lane % 2 == 1;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int owner = udiv(warp * 16 + half * 8, rows_each), row = umod(warp * 16 + half * 8, rows_each) + lane / 4;
#pragma unroll
      for (int column = 0; column < P::tile_columns; column += 16) {
        // Neighbouring lanes trade pairs, so that each has four columns in a row: of the left block, or of the right.
        const auto* first = &sums[column / 2 + half * 2];
        const float left[] = {float(first[0]), float(first[1])}, right[] = {float(first[4]), float(first[5])};
        const float x = shuffle_xor(is_odd ? left[0] : right[0], 1), y = shuffle_xor(is_odd ? left[1] : right[1], 1);
        const Vector<float, 4> four = {is_odd ? x : left[0], is_odd ? y : left[1], is_odd ? right[0] : x,
                                       is_odd ? right[1] : y};
        float* to = inbox(split, row, column + lane % 2 * 8 + lane % 4 / 2 * 4);
        if (P::splits == 1 || owner == split) {
          store(to, four);
        } else {
          send_to_block(shared_address(to), four, pipeline.spare_barrier(0), owner);
        }
      }
    }
  }

  /// Where the inbox lies over the ring, no sums are sent until all have finished with it.
  INGOT_DEVICE void await_free_inbox() const {
    if constexpr (P::inbox_at == 0 && P::splits > 1) sync_cluster();
    if constexpr (P::inbox_at == 0 && P::splits == 1) __syncthreads();
  }

  INGOT_DEVICE void consume(int warp) {
    if (P::splits > 1 && threadIdx.x == 0) {
      arrive_expecting(pipeline.spare_barrier(0), (P::splits - 1) * own_rows * P::tile_columns * 4);
    }
    ResultPiece<P, 8> pieces[passes];
    bool is_mine[passes];
    if constexpr (!P::terms_are_constant) await_previous_kernel();
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int row = (pass * consumers + threadIdx.x) / across, column = (pass * consumers + threadIdx.x) % across * 8;
      pieces[pass] = {tile.batch, tile.row + split * rows_each + row, tile.column + column};
      is_mine[pass] = row < own_rows && pieces[pass].exists(p);
      if (is_mine[pass]) pieces[pass].read_terms(p);
    }
    if constexpr (P::terms_are_constant) await_previous_kernel();
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (is_mine[pass]) pieces[pass].read_residual(p);
    }

    typename Pipeline<P>::Sums sums;
    pipeline.consume(sums, warp / 4, end_step - first_step, [](int) {});
    await_free_inbox();
    send(sums[0], warp);
    sync_warps(1, consumers);
    if constexpr (P::splits > 1) await_phase(pipeline.spare_barrier(0), 0);

#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (!is_mine[pass]) continue;
      const u32 index = pass * consumers + threadIdx.x;
      Vector<float, 8> total;
#pragma unroll
      for (int i = 0; i < P::splits * 2; ++i) {
        const int sender = i / 2, first = i % 2 * 4;
        const Vector<float, 4> part = load<4>(inbox(sender, index / across, index % across * 8 + first));
#pragma unroll
        for (int j = 0; j < 4; ++j) total[first + j] = sender == 0 ? part[j] : total[first + j] + part[j];
      }
      pieces[pass].write(p, total);
    }
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    pipeline.template set_up<1, (P::splits > 1)>();
    const int warp = warp_index();
    if (warp < consumers / 32) return consume(warp);
    if (is_elected())
      pipeline.produce(tile, first_step, end_step, pipeline.load_weights_early(tile, first_step, end_step));
    __syncwarp();
    await_free_inbox();
  }
};

template <typename P>
INGOT_DEVICE void wgmma_split(const P& p) {
  SplitGemm<P>{p}.run();
}
