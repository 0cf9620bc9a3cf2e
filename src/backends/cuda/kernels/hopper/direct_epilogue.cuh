#pragma once

#include "gemm.cuh"
#include "warp_ops.cuh"

/// The epilogue of a `wgmma` kernel whose map of B permutes the filters, so that a lane's accumulators are vectors of
/// `P::vector` adjacent outputs. They go from its registers to memory. `row_of(block, half)` is the result's row for
/// the lane's upper or lower row in a block of 64; from M on, nothing is stored. `on_stored(v, results)` sees each
/// row's `v`th vector.
template <typename P, typename Accumulator, int row_blocks, typename RowOf, typename OnStored>
INGOT_DEVICE void store_directly(const P& p, int batch, int first_column,
                                 const Accumulator (&acc)[row_blocks][P::tile_n / 2], RowOf row_of,
                                 OnStored on_stored) {
  constexpr int vector = P::vector;
#pragma unroll
  for (int v = 0; v < P::tile_n / 4 / vector; ++v) {
    const int column = first_column + (v * 4 + lane_index() % 4) * vector;
    if (P::n % P::tile_n != 0 && column >= P::n) break;
    // All loads come before the first store, so that they overlap.
    OutputVector<P, vector> outputs[row_blocks * 2];
#pragma unroll
    for (int i = 0; i < row_blocks * 2; ++i) {
      outputs[i] = {batch, row_of(i / 2, i % 2), column};
      if (i == 0) outputs[0].read_column_params(p);
      outputs[i].column_params = outputs[0].column_params;
      if (outputs[i].row < p.m) outputs[i].read_residual(p);
    }
#pragma unroll
    for (int i = 0; i < row_blocks * 2; ++i) {
      Vector<float, vector> sums;
#pragma unroll
      for (int j = 0; j < vector; ++j) sums[j] = float(acc[i / 2][(v * vector + j) / 2 * 4 + i % 2 * 2 + j % 2]);
      if (outputs[i].row < p.m) on_stored(v, outputs[i].write(p, sums));
    }
  }
}
