#pragma once

#include "hopper_ops.cuh"

/// A warpgroup's sums of the results that it has stored with `store_directly`, and of their squares, for each channel
/// of each image. They are one of the `p.parts` parts in `p.sums`, which is [2, images, N, parts].
template <typename P>
struct ChannelSums {
  static constexpr int per_lane = P::tile_n / 4;
  static constexpr int barrier = 3;  ///< And the next, for the second team.

  const P& p;
  const int team, first_column;
  int image = 0;  ///< That the sums are of.
  float sums[2][per_lane] = {};

  template <typename Results>
  INGOT_DEVICE void add(int v, const Results& results) {
#pragma unroll
    for (int i = 0; i < P::vector; ++i) {
      const float x = widen(results[i]);
      sums[0][v * P::vector + i] += x;
      sums[1][v * P::vector + i] += x * x;
    }
  }

  /// Stores the sums of each image until `count` are done. Those of an image that the team had no tile of are 0.
  INGOT_DEVICE void finish_images(int count) {
    float* of_warps = shared_at<float>(shared_address(dynamic_shared()) + P::sums_at) + team * 8 * P::tile_n;
#pragma unroll 1
    for (; image < count; ++image) {
#pragma unroll
      for (int i = 0; i < 2 * per_lane; ++i) {
        float sum = sums[i / per_lane][i % per_lane];
        sums[i / per_lane][i % per_lane] = 0;
#pragma unroll
        for (int lanes = 4; lanes < 32; lanes *= 2) sum += shuffle_xor(sum, lanes);
        const int entry = (i / P::vector * 4 + lane_index()) * P::vector + i % P::vector;
        if (lane_index() < 4) of_warps[threadIdx.x % 128 / 32 * 2 * P::tile_n + entry] = sum;
      }
      named_barrier_sync(barrier + team, 128);
      for (int entry = threadIdx.x % 128; entry < 2 * P::tile_n; entry += 128) {
        float sum = 0;
#pragma unroll
        for (int warp = 0; warp < 4; ++warp) sum += of_warps[warp * 2 * P::tile_n + entry];
        const int column = first_column + entry % P::tile_n;
        const i64 line = i64(entry / P::tile_n * p.images + image) * P::n + column;
        if (column < P::n) p.sums[line * P::parts + blockIdx.x * 2 + team] = sum;
      }
      named_barrier_sync(barrier + team, 128);
    }
  }
};
