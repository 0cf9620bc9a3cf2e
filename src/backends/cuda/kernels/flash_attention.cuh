#pragma once

#include "online_softmax.cuh"

// FlashAttention on `mma.sync`. A block takes a tile of one head's queries, and streams K and V through `stages` tiles
// of shared memory. Its warps form a grid: `row_warps` divide the queries, and `key_warps` divide each tile of keys
// (split-KV), for problems too small to fill the GPU otherwise.

template <typename P>
struct FlashAttention {
  using T = typename P::Element;
  using Layout = HeadLayout<P>;
  static constexpr int threads = P::row_warps * P::key_warps * 32;
  static constexpr int warp_rows = P::row_blocks * 16;
  static constexpr int block_rows = P::row_warps * warp_rows;
  static constexpr int tile_keys = P::key_warps * P::warp_keys;
  static constexpr int tile_bytes = tile_keys * Layout::pitch;

  const P& p;
  const int row_tiles = udiv(p.queries + block_rows - 1, block_rows);
  // The last queries come first: under a causal mask they take the longest.
  const int first_row = (row_tiles - 1 - umod(blockIdx.x, row_tiles)) * block_rows;
  const int head = umod(udiv(blockIdx.x, row_tiles), p.heads);
  const int batch = udiv(udiv(blockIdx.x, row_tiles), p.heads);
  const int warp = warp_index();
  const int warp_row = warp % P::row_warps * warp_rows;
  const int key_warp = P::key_warps == 1 ? 0 : warp / P::row_warps;
  const int v_column = blockIdx.y * P::v_head_dim;
  KeyTiles<P> tiles = {p, first_row};
  const u32 query_tile = shared_address(dynamic_shared());
  OnlineSoftmax<P> softmax = {};

  INGOT_DEVICE u32 stage_of(int tile) const {
    return query_tile + block_rows * Layout::pitch + umod(tile - tiles.first, P::stages) * 2 * tile_bytes;
  }

  INGOT_DEVICE void fetch(int tile) const {
    const int key = tile * tile_keys, kv_head = udiv(head, p.gqa_group_size);
    copy_tile<tile_keys, Layout::head_dim, threads>(stage_of(tile), Layout::pitch,
                                                    p.k + batch * p.k_batch + kv_head * p.k_head + key * p.k_row,
                                                    p.k_row, p.keys - key, P::head_dim);
    copy_tile<tile_keys, Layout::v_head_dim, threads>(
        stage_of(tile) + tile_bytes, Layout::pitch,
        p.v + batch * p.v_batch + kv_head * p.v_head + key * p.v_row + v_column, p.v_row, p.keys - key, P::v_head_dim);
  }

  template <int blocks, bool is_last>
  INGOT_DEVICE void attend(int tile) {
    const ScoreMask<P, blocks, is_last> mask(p, batch, head, first_row + warp_row,
                                             tile * tile_keys + key_warp * P::warp_keys, tiles.is_biased(tile));
    cp_async_wait<P::stages - 1>();
    __syncthreads();
    if (first_row + warp_row >= p.queries) return;

    if (tile == tiles.first) softmax.load_queries(query_tile + warp_row * Layout::pitch);
    const u32 keys = stage_of(tile) + key_warp * P::warp_keys * Layout::pitch;
    float scores[P::row_blocks][blocks][4] = {};
    softmax.score(keys, scores);

    softmax.accumulate(scores, mask.apply(scores), keys + tile_bytes, tile == tiles.first);
  }

  /// Split-KV: combines the accumulators of the `key_warps`, each rescaled to the common row maximum.
  INGOT_DEVICE void merge_and_store(T* out) const {
    constexpr int pitch = P::v_head_dim + 8;  // A row holds its accumulators, then its max and sum.
    float* parts = dynamic_shared<float>();
    __syncthreads();
#pragma unroll
    for (int i = 0; i < P::row_blocks * 2; ++i) {
      const int m = i / 2, half = i % 2;
      float* row = parts + (key_warp * block_rows + warp_row + i * 8 + lane_index() / 4) * pitch + lane_index() % 4 * 2;
#pragma unroll
      for (int e = 0; e < P::v_head_dim / 8; ++e) {
        store(row + e * 8, Vector<float, 2>{softmax.acc[m][e][half * 2], softmax.acc[m][e][half * 2 + 1]});
      }
      store(row + P::v_head_dim, Vector<float, 2>{softmax.row_max[m][half], softmax.reduced_row_sum(m, half)});
    }
    __syncthreads();

    constexpr int across = P::v_head_dim / 8;
    for (int vector = threadIdx.x; vector < least(block_rows, p.queries - first_row) * across; vector += threads) {
      const int row = vector / across, column = vector % across * 8;
      float max_score = minus_infinity(), sum = 0, acc[8] = {};
#pragma unroll
      for (int w = 0; w < P::key_warps; ++w)
        max_score = fmaxf(max_score, parts[(w * block_rows + row) * pitch + P::v_head_dim]);
#pragma unroll
      for (int w = 0; w < P::key_warps; ++w) {
        const float* part = parts + (w * block_rows + row) * pitch;
        const float rescale = max_score == minus_infinity() ? 0 : fast_exp2(part[P::v_head_dim] - max_score);
        const Vector<float, 8> values = load<8>(part + column);
        sum += rescale * part[P::v_head_dim + 1];
#pragma unroll
        for (int e = 0; e < 8; ++e) acc[e] += rescale * values[e];
      }
      const float scale = sum == 0 ? 0 : fast_reciprocal(sum);
#pragma unroll
      for (int e = 0; e < 8; ++e) acc[e] *= scale;
      store(out + row * p.out_row + column, narrow<T>(acc));
    }
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    await_previous_kernel();
    copy_tile<block_rows, Layout::head_dim, threads>(query_tile, Layout::pitch,
                                                     p.q + batch * p.q_batch + head * p.q_head + first_row * p.q_row,
                                                     p.q_row, p.queries - first_row, P::head_dim);
    tiles.skip_masked(p, batch, head, first_row);
#pragma unroll
    for (int stage = 0; stage < P::stages; ++stage) {
      if (tiles.first + stage < tiles.end) fetch(tiles.first + stage);
      cp_async_commit();
    }
    for (int tile = tiles.first; tile < tiles.end - 1; ++tile) {
      attend<P::warp_keys / 8, false>(tile);
      if (tile + P::stages < tiles.end) {
        __syncthreads();
        fetch(tile + P::stages);
      }
      cp_async_commit();
    }
    attend<P::last_blocks, true>(tiles.end - 1);

    T* out = p.out + batch * p.out_batch + head * p.out_head + first_row * p.out_row + v_column;
    if constexpr (P::key_warps > 1) {
      merge_and_store(out);
    } else {
      softmax.store_rows(dynamic_shared() + warp_row * Layout::pitch, out + warp_row * p.out_row, p.out_row,
                         p.queries - first_row - warp_row);
    }
  }
};

template <typename P>
INGOT_DEVICE void flash_attention(const P& p) {
  FlashAttention<P>{p}.run();
}
