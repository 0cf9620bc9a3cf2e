#pragma once

#include "online_softmax.cuh"
#include "wgmma.cuh"

// FlashAttention on `wgmma`. In each of its `rounds` a block takes 64 queries per warpgroup, all of one head. K and V
// stream through `stages` tiles; there are several rounds only if all of K and V fit in those. Several blocks share an
// SM, so that one's softmax overlaps another's MMAs.

/// A warp's accumulators, as `wgmma` takes them.
template <int blocks>
INGOT_DEVICE auto& flattened(float (&acc)[1][blocks][4]) {
  return reinterpret_cast<float(&)[blocks * 4]>(acc);
}

/// A tile of keys or values is cut into panels of 64 columns, each swizzled as `wgmma` reads it.
template <typename P>
struct WgmmaSoftmax : OnlineSoftmax<P> {
  using T = typename P::Element;
  static constexpr int panel_bytes = P::tile_keys * 128;

  template <int blocks>
  INGOT_DEVICE void score(u32 keys, float (&scores)[1][blocks][4]) {
    auto& flat = flattened(scores);
    const u64 tile = smem_descriptor<128>(keys);
    wgmma_fence();
#pragma unroll
    for (int d = 0; d < HeadLayout<P>::head_dim / 16; ++d) {
      wgmma<T>(flat, this->queries[0][d], tile + (d / 4 * panel_bytes + d % 4 * 32) / 16, d > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    fence_operand(flat);
  }

  /// `on_ready` is called once the probabilities are ready.
  template <int blocks, typename OnReady>
  INGOT_DEVICE void accumulate(float (&scores)[1][blocks][4], float factor, u32 values, bool is_first,
                               OnReady on_ready) {
    this->to_probabilities(scores[0], factor, 0, 0, is_first);
    this->to_probabilities(scores[0], factor, 0, 1, is_first);
    Fragment probabilities[blocks / 2];
    pack_all(scores[0], probabilities);
    on_ready();
    issue_values(probabilities, values);
    await_values();
  }

  template <int blocks>
  static INGOT_DEVICE void pack_all(const float (&probabilities)[blocks][4], Fragment (&fragments)[blocks / 2]) {
    EACH(n, blocks / 2) fence_operand(fragments[n] = OnlineSoftmax<P>::packed(probabilities, n * 2));
  }

  /// Starts adding P V to the accumulators.
  template <int k_steps>
  INGOT_DEVICE void issue_values(const Fragment (&probabilities)[k_steps], u32 values) {
    constexpr int columns = HeadLayout<P>::v_head_dim, whole_panels = columns / 64;
    auto& flat = flattened(this->acc);
    const u64 tile = smem_descriptor<128>(values);
    fence_operand(flat);
    wgmma_fence();
#pragma unroll
    for (int n = 0; n < k_steps; ++n) {
      const auto multiply = [&](auto& acc, int panel) {
        wgmma<T, true>(acc, probabilities[n], tile + (panel * panel_bytes + n * 16 * 128) / 16, true);
      };
      EACH(e, whole_panels) multiply(reinterpret_cast<float(&)[32]>(flat[e * 32]), e);
      if constexpr (columns % 64 != 0) {
        multiply(reinterpret_cast<float(&)[columns % 64 / 2]>(flat[whole_panels * 32]), whole_panels);
      }
    }
    wgmma_commit();
  }

  INGOT_DEVICE void await_values() {
    wgmma_wait<0>();
    fence_operand(flattened(this->acc));
  }
};

template <typename P>
struct WgmmaAttention {
  using T = typename P::Element;
  using Layout = HeadLayout<P>;
  static constexpr int threads = P::warpgroups * 128, round_rows = P::warpgroups * 64,
                       block_rows = P::rounds * round_rows;
  static constexpr int panel_bytes = WgmmaSoftmax<P>::panel_bytes;
  static constexpr int key_bytes = (P::head_dim + 63) / 64 * panel_bytes;
  static constexpr int stage_bytes = key_bytes + (P::v_head_dim + 63) / 64 * panel_bytes;

  const P& p;
  const int row_tiles = udiv(p.queries + block_rows - 1, block_rows);
  // The last queries come first: under a causal mask they take the longest.
  const int first_row = (row_tiles - 1 - umod(blockIdx.x, row_tiles)) * block_rows;
  const int head = umod(udiv(blockIdx.x, row_tiles), p.heads);
  const int batch = udiv(udiv(blockIdx.x, row_tiles), p.heads);
  const int warp_row = warp_index() * 16;
  const int v_column = blockIdx.y * P::v_head_dim;
  KeyTiles<P> tiles = {p, first_row};
  /// This warp's queries. With several rounds its output is staged in a second area, after the queries of all warps.
  u8* const own_rows = dynamic_shared() + warp_row * Layout::pitch;
  const u32 ring = shared_address(dynamic_shared()) + least(P::rounds, 2) * round_rows * Layout::pitch;

  INGOT_DEVICE u32 stage_of(int tile) const { return ring + umod(tile - tiles.first, P::stages) * stage_bytes; }

  template <int columns>
  INGOT_DEVICE void fetch_panels(u32 to, const T* from, i64 stride, int tile) const {
    constexpr int rows_per_pass = threads / 8;
    const int row = threadIdx.x / 8, column = threadIdx.x % 8 * 8;
    to += swizzled<128>(row * 128 + column * 2);
    from += (tile * P::tile_keys + row) * stride + column;
#pragma unroll
    for (int y = 0; y < P::tile_keys; y += rows_per_pass) {
      if (y + rows_per_pass > P::tile_keys && y + row >= P::tile_keys) break;
#pragma unroll
      for (int x = 0; x < columns; x += 64) {
        if (x + 64 > columns && x + column >= (columns + 15) / 16 * 16) continue;  // No `wgmma` reads it.
        cp_async(to + x / 64 * panel_bytes + y * 128, from + y * stride + x,
                 tile * P::tile_keys + y + row < p.keys && x + column < columns);
      }
    }
  }

  /// Commits two `cp.async` groups, K and V, which are empty unless the tile `exists`.
  INGOT_DEVICE void fetch(int tile, bool exists) const {
    const int kv_head = udiv(head, p.gqa_group_size);
    if (exists) fetch_panels<P::head_dim>(stage_of(tile), p.k + batch * p.k_batch + kv_head * p.k_head, p.k_row, tile);
    cp_async_commit();
    if (exists) {
      fetch_panels<P::v_head_dim>(stage_of(tile) + key_bytes, p.v + batch * p.v_batch + kv_head * p.v_head + v_column,
                                  p.v_row, tile);
    }
    cp_async_commit();
  }

  INGOT_DEVICE void fetch_queries(int row) const {
    copy_tile<16, Layout::head_dim, 32>(shared_address(own_rows), Layout::pitch,
                                        p.q + batch * p.q_batch + head * p.q_head + row * p.q_row, p.q_row,
                                        p.queries - row, P::head_dim);
  }

  template <int pending>
  static INGOT_DEVICE void await_tile() {
    cp_async_wait<pending>();
    fence_proxy_async();
    __syncthreads();
  }

  template <int blocks, bool is_last>
  INGOT_DEVICE void attend(WgmmaSoftmax<P>& softmax, int row, int tile, bool is_first_round) const {
    const ScoreMask<P, blocks, is_last> mask(p, batch, head, row, tile * P::tile_keys, tiles.is_biased(tile));
    if (is_first_round) await_tile<2 * P::stages - 1>();
    if (tile == tiles.first) {
      softmax.load_queries(shared_address(own_rows));
      if (P::rounds > 1 && row + round_rows < first_row + block_rows) fetch_queries(row + round_rows);
    }
    float scores[1][blocks][4];
    softmax.score(stage_of(tile), scores);
    softmax.accumulate(scores, mask.apply(scores), stage_of(tile) + key_bytes, tile == tiles.first, [&] {
      if (is_first_round) await_tile<2 * P::stages - 2>();
    });
  }

  INGOT_DEVICE void run_round(int row, bool is_first_round) const {
    WgmmaSoftmax<P> softmax;
    for (int tile = tiles.first; tile < tiles.end - 1; ++tile) {
      attend<P::tile_keys / 8, false>(softmax, row, tile, is_first_round);
      const bool refills = P::rounds == 1 && tile + P::stages < tiles.end;
      if (refills) __syncthreads();
      fetch(tile + P::stages, refills);
    }
    attend<P::last_keys / 8, true>(softmax, row, tiles.end - 1, is_first_round);
    softmax.store_rows(own_rows + (P::rounds > 1 ? round_rows * Layout::pitch : 0),
                       p.out + batch * p.out_batch + head * p.out_head + row * p.out_row + v_column, p.out_row,
                       p.queries - row);
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    await_previous_kernel();
    fetch_queries(first_row + warp_row);
    tiles.skip_masked(p, batch, head, first_row);
    EACH(stage, P::stages) fetch(tiles.first + stage, tiles.first + stage < tiles.end);
#pragma unroll 1
    for (int round = 0; round < P::rounds && first_row + round * round_rows < p.queries; ++round) {
      if (round > 0) {
        cp_async_commit();
        cp_async_wait<0>();
        __syncwarp();
      }
      run_round(first_row + round * round_rows + warp_row, round == 0);
    }
  }
};

template <typename P>
INGOT_DEVICE void wgmma_attention(const P& p) {
  WgmmaAttention<P>{p}.run();
}
