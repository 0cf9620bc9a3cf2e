#pragma once

#include "stage_ring.cuh"
#include "wgmma_attention.cuh"

// FlashAttention-3's schedule, for long sequences on Hopper. A persistent block loops over tiles of queries. A producer
// warp loads Q, K and V with TMA, and each consumer warpgroup takes 64 of the queries. While a warpgroup computes the
// softmax of one tile of keys, the tensor cores multiply the previous tile's probabilities by its values.

template <typename P>
struct PipelinedAttention {
  using T = typename P::Element;
  using Layout = HeadLayout<P>;
  static constexpr int consumer_warps = P::warpgroups * 4, blocks = P::tile_keys / 8;
  static constexpr int key_panels = (P::head_dim + 63) / 64, value_panels = (P::v_head_dim + 63) / 64;
  static constexpr int query_panel_bytes = P::tile_queries * 128, panel_bytes = P::tile_keys * 128;
  static constexpr int query_bytes = key_panels * query_panel_bytes;
  static constexpr int key_bytes = key_panels * panel_bytes, value_bytes = value_panels * panel_bytes;
  using Scores = float[1][blocks][4];

  struct Item {
    int batch, head, first_row;
  };

  const P& p;
  const u32 queries = shared_address(dynamic_shared()), keys = queries + P::query_stages * query_bytes;
  const u32 values = keys + P::stages * key_bytes, staging = values + P::stages * value_bytes;
  StageRing<P::query_stages> query_ring = {staging + P::tile_queries * Layout::pitch};
  StageRing<P::stages> key_ring = {query_ring.barriers + query_ring.barrier_bytes};
  StageRing<P::stages> value_ring = {key_ring.barriers + key_ring.barrier_bytes};

  /// Under a mask the last queries may take the longest, so they come first within each `P::section` heads, whose keys
  /// L2 can hold. Alternate rounds run backwards through the blocks, which evens out their work.
  template <typename Visit>
  INGOT_DEVICE void for_each_item(Visit visit) {
    const int row_tiles = udiv(p.queries + P::tile_queries - 1, P::tile_queries), matrices = p.batches * p.heads;
#pragma unroll 1
    for (int round = 0;; ++round) {
      const int index = round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
      if (index >= matrices * row_tiles) break;
      const int first = udiv(index, P::section * row_tiles) * P::section, size = least(P::section, matrices - first);
      const int within = index - first * row_tiles, matrix = first + umod(within, size);
      const Item item = {udiv(matrix, p.heads), umod(matrix, p.heads),
                         (row_tiles - 1 - udiv(within, size)) * P::tile_queries};
      KeyTiles<P> tiles = {p, item.first_row};
      tiles.skip_masked(p, item.batch, item.head, item.first_row);
      visit(item, tiles);
    }
  }

  template <int panels, int bytes, typename Ring>
  static INGOT_DEVICE void load(Ring& ring, u32 first_stage, const TensorMap* map, int token, int head, int batch) {
    if (elect_one()) {
      ring.acquire(bytes);
      EACH(panel, panels) {
        tma_load(first_stage + ring.stage * bytes + panel * (bytes / panels), map, ring.full(),
                 {panel * 64, token, head, batch, 0});
      }
    }
    ring.advance();
  }

  INGOT_DEVICE void produce(const Item& item, const KeyTiles<P>& tiles) {
    const int kv_head = udiv(item.head, p.gqa_group_size);
    load<key_panels, query_bytes>(query_ring, queries, p.q_map, item.first_row, item.head, item.batch);
#pragma unroll 1
    for (int tile = tiles.first; tile < tiles.end; ++tile) {
      load<key_panels, key_bytes>(key_ring, keys, p.k_map, tile * P::tile_keys, kv_head, item.batch);
      load<value_panels, value_bytes>(value_ring, values, p.v_map, tile * P::tile_keys, kv_head, item.batch);
    }
  }

  // With `P::takes_turns`, the warpgroups issue their `wgmma`s in rotation, so that one's run during the others'
  // softmax.

  static INGOT_DEVICE void await_turn(int warpgroup) {
    if constexpr (P::takes_turns) named_barrier_sync(1 + warpgroup, 256);
  }
  static INGOT_DEVICE void pass_turn(int warpgroup) {
    if constexpr (P::takes_turns) named_barrier_arrive(warpgroup + 1 == P::warpgroups ? 1 : warpgroup + 2, 256);
  }

  INGOT_DEVICE void issue_scores(int warpgroup, Scores& scores) const {
    const u64 q = smem_descriptor<128>(queries + query_ring.stage * query_bytes + warpgroup * 64 * 128);
    const u64 k = smem_descriptor<128>(keys + key_ring.stage * key_bytes);
    wgmma_fence();
    EACH(d, Layout::head_dim / 16) {
      wgmma<T>(flattened(scores), q + (d / 4 * query_panel_bytes + d % 4 * 32) / 16,
               k + (d / 4 * panel_bytes + d % 4 * 32) / 16, d > 0);
    }
    wgmma_commit();
  }

  /// For a warpgroup whose queries all lie past the end.
  INGOT_DEVICE void pass_over(int warpgroup, const KeyTiles<P>& tiles) {
#pragma unroll 1
    for (int tile = tiles.first; tile < tiles.end; ++tile) {
      await_turn(warpgroup);
      pass_turn(warpgroup);
      key_ring.await();
      __syncwarp();
      key_ring.release();
      value_ring.await();
      __syncwarp();
      value_ring.release();
    }
    query_ring.release();
  }

  INGOT_DEVICE void consume(int warp, const Item& item, const KeyTiles<P>& tiles) {
    const int warpgroup = warp / 4, row = item.first_row + warp * 16;
    query_ring.await();
    if (item.first_row + warpgroup * 64 >= p.queries) return pass_over(warpgroup, tiles);

    WgmmaSoftmax<P> softmax;
    Scores scores;
    Fragment probabilities[blocks / 2];
    float rescales[2];
    const auto mask_of = [&](int tile) {
      return ScoreMask<P, blocks, P::keys_may_overhang>(p, item.batch, item.head, row, tile * P::tile_keys,
                                                        tiles.is_biased(tile));
    };
    const auto exponentiate = [&](const auto& mask) {
      fence_operand(flattened(scores));
      key_ring.release();
      const float factor = mask.apply(scores);
      EACH(half, 2) rescales[half] = softmax.exponentiate(scores[0], factor, 0, half);
    };
    const auto issue_values = [&] {
      EACH(half, 2) softmax.rescale(0, half, rescales[half]);
      value_ring.await();
      softmax.issue_values(probabilities, values + value_ring.stage * value_bytes);
    };
    const auto finish_values = [&] {
      softmax.await_values();
      value_ring.release();
    };

    const auto first_mask = mask_of(tiles.first);
    key_ring.await();
    await_turn(warpgroup);
    issue_scores(warpgroup, scores);
    pass_turn(warpgroup);
    wgmma_wait<0>();
    exponentiate(first_mask);
    softmax.pack_all(scores[0], probabilities);
#pragma unroll 1
    for (int tile = tiles.first + 1; tile < tiles.end; ++tile) {
      const auto mask = mask_of(tile);
      key_ring.await();
      await_turn(warpgroup);
      issue_scores(warpgroup, scores);
      issue_values();
      pass_turn(warpgroup);
      wgmma_wait<1>();
      exponentiate(mask);
      finish_values();
      softmax.pack_all(scores[0], probabilities);
    }
    query_ring.release();
    issue_values();
    finish_values();
    softmax.store_rows(shared_at<u8>(staging + warp * 16 * Layout::pitch),
                       p.out + item.batch * p.out_batch + item.head * p.out_head + row * p.out_row, p.out_row,
                       p.queries - row);
    __syncwarp();
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    const int warp = warp_index();
    if (warp == 0) {
      query_ring.set_up(consumer_warps);
      key_ring.set_up(consumer_warps);
      value_ring.set_up(consumer_warps);
      fence_mbarrier_init();
    } else if (threadIdx.x == 32) {
      prefetch_tensor_map(p.q_map);
      prefetch_tensor_map(p.k_map);
      prefetch_tensor_map(p.v_map);
    }
    __syncthreads();
    await_previous_kernel();
    if (warp >= consumer_warps) {
      warpgroup_reg_dealloc<P::warpgroups == 2 ? 40 : 32>();
      if (warp == consumer_warps)
        for_each_item([&](const Item& item, const KeyTiles<P>& tiles) { produce(item, tiles); });
    } else {
      warpgroup_reg_alloc<P::warpgroups == 2 ? 232 : 160>();
      if (warp / 4 == P::warpgroups - 1) pass_turn(warp / 4);
      for_each_item([&](const Item& item, const KeyTiles<P>& tiles) { consume(warp, item, tiles); });
      if (warp / 4 == 0) await_turn(0);
    }
  }
};

template <typename P>
INGOT_DEVICE void wgmma_pipelined(const P& p) {
  PipelinedAttention<P>{p}.run();
}
