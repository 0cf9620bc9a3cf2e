#pragma once

#include "wgmma_pipeline.cuh"

// The split-K GEMM for small, latency-bound problems on Hopper. The `splits` blocks of a cluster divide one tile's K.
// Each then owns some of the tile's rows: the others send it their accumulators for those through distributed shared
// memory, and it adds them in a fixed order.

template <typename P>
struct SplitKGemm {
  static constexpr int consumers = P::team_warpgroups * 128;
  static constexpr int rows_per_block = (P::tile_m / 8 + P::splits - 1) / P::splits * 8;
  static constexpr int across = P::tile_n / 8;
  static constexpr int passes = (rows_per_block * across + consumers - 1) / consumers;

  const P& p;
  Pipeline<P> pipeline = {p};
  const int split = blockIdx.x % P::splits;
  const Tile tile = pipeline.shifted_in_bounds(tile_at<P::tile_m, P::tile_n>(p, blockIdx.x / P::splits));
  const int first_k_tile = first_k_tile_of<P>(split, Pipeline<P>::k_tiles);
  const int end_k_tile = first_k_tile_of<P>(split + 1, Pipeline<P>::k_tiles);
  const int own_rows = most(0, least(rows_per_block, P::tile_m - split * rows_per_block));

  /// Where `sender`'s four accumulators from `column` on lie in their owner's shared memory. A warp sends 512
  /// contiguous bytes, swizzled so that the owner reads along a row without bank conflicts.
  static INGOT_DEVICE float* reduce_buffer(u32 sender, u32 row, u32 column) {
    const u32 block = column / 16;
    const u32 slot = (row * 4 + column % 16 / 4) ^ (block % 2 + block % 4 / 2 * 4);
    return reinterpret_cast<float*>(dynamic_shared() + P::reduce_buffer_at) +
           (sender * P::tile_n + block * 16) * rows_per_block + slot * 4;
  }

  INGOT_DEVICE void send(const AccumulatorOf<typename P::Element> (&acc)[P::tile_n / 2], int warp) const {
    const int lane = lane_index();
    const bool is_odd = lane % 2 == 1;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int owner = udiv(warp * 16 + half * 8, rows_per_block),
                row = umod(warp * 16 + half * 8, rows_per_block) + lane / 4;
#pragma unroll
      for (int column = 0; column < P::tile_n; column += 16) {
        // Neighbouring lanes trade pairs, so that each has four columns in a row: of the left block, or of the right.
        const auto* first = &acc[column / 2 + half * 2];
        const float left[] = {float(first[0]), float(first[1])}, right[] = {float(first[4]), float(first[5])};
        const float x = shuffle_xor(is_odd ? left[0] : right[0], 1), y = shuffle_xor(is_odd ? left[1] : right[1], 1);
        const Vector<float, 4> four = {is_odd ? x : left[0], is_odd ? y : left[1], is_odd ? right[0] : x,
                                       is_odd ? right[1] : y};
        float* to = reduce_buffer(split, row, column + lane % 2 * 8 + lane % 4 / 2 * 4);
        if (P::splits == 1 || owner == split) {
          store(to, four);
        } else {
          store_async_remote(shared_address(to), four, pipeline.spare_barrier(0), owner);
        }
      }
    }
  }

  /// Where the reduction buffer aliases the ring, waits until every block has finished its main loop.
  INGOT_DEVICE void await_reduce_buffer() const {
    if constexpr (P::reduce_buffer_at == 0 && P::splits > 1) cluster_sync();
    if constexpr (P::reduce_buffer_at == 0 && P::splits == 1) __syncthreads();
  }

  INGOT_DEVICE void consume(int warp) {
    if (P::splits > 1 && threadIdx.x == 0) {
      mbarrier_arrive_expect_tx(pipeline.spare_barrier(0), (P::splits - 1) * own_rows * P::tile_n * 4);
    }
    OutputVector<P, 8> outputs[passes];
    bool is_mine[passes];
    if constexpr (!P::column_params_are_constant) await_previous_kernel();
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      const int row = (pass * consumers + threadIdx.x) / across, column = (pass * consumers + threadIdx.x) % across * 8;
      outputs[pass] = {tile.batch, tile.row + split * rows_per_block + row, tile.column + column};
      is_mine[pass] = row < own_rows && outputs[pass].exists(p);
      if (is_mine[pass]) outputs[pass].read_column_params(p);
    }
    if constexpr (P::column_params_are_constant) await_previous_kernel();
#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (is_mine[pass]) outputs[pass].read_residual(p);
    }

    typename Pipeline<P>::Accumulators acc;
    pipeline.consume(acc, warp / 4, end_k_tile - first_k_tile, [](int) {});
    await_reduce_buffer();
    send(acc[0], warp);
    named_barrier_sync(1, consumers);
    if constexpr (P::splits > 1) mbarrier_wait(pipeline.spare_barrier(0), 0);

#pragma unroll
    for (int pass = 0; pass < passes; ++pass) {
      if (!is_mine[pass]) continue;
      const u32 index = pass * consumers + threadIdx.x;
      Vector<float, 8> total;
#pragma unroll
      for (int i = 0; i < P::splits * 2; ++i) {
        const int sender = i / 2, first = i % 2 * 4;
        const Vector<float, 4> part = load<4>(reduce_buffer(sender, index / across, index % across * 8 + first));
#pragma unroll
        for (int j = 0; j < 4; ++j) total[first + j] = sender == 0 ? part[j] : total[first + j] + part[j];
      }
      outputs[pass].write(p, total);
    }
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    pipeline.template set_up<1, (P::splits > 1)>();
    const int warp = warp_index();
    if (warp < consumers / 32) return consume(warp);
    if (elect_one())
      pipeline.produce(tile, first_k_tile, end_k_tile, pipeline.load_weights_early(tile, first_k_tile, end_k_tile));
    __syncwarp();
    await_reduce_buffer();
  }
};

template <typename P>
INGOT_DEVICE void wgmma_split(const P& p) {
  SplitKGemm<P>{p}.run();
}
