#pragma once

#include "attention_bias.cuh"
#include "split_keys.cuh"

/// `op::Attention` for a few queries. A block takes one split of one key head, and 16 of the queries that share it. Its
/// warps split the keys further. `P` is written by tensor_core/split_keys.cpp.
template <typename P>
INGOT_DEVICE void split_attention(const P& p) {
  constexpr int pitch = QueryTile<P>::pitch;
  const int all_rows = p.gqa_group_size * p.queries, row_tiles = (all_rows + 15) / 16;
  const int first_row = umod(int(blockIdx.x), row_tiles) * 16, rows = least(16, all_rows - first_row);
  const int task = udiv(int(blockIdx.x), row_tiles), split = umod(task, p.splits), matrix = udiv(task, p.splits);
  const int groups = udiv(p.heads, p.gqa_group_size), batch = udiv(matrix, groups), group = umod(matrix, groups);
  const auto query_of = [&](int row) {
    row = first_row + least(row, rows - 1);
    return Query{batch, group * p.gqa_group_size + udiv(row, p.queries), umod(row, p.queries)};
  };
  const KeyRange keys = KeyRange{0, p.keys}.part(split, p.splits);
  const KeyStages<P> stages = {p.k + batch * p.k_batch + group * p.k_head, p.v + batch * p.v_batch + group * p.v_head,
                               p.k_row, p.v_row, keys};
  const u32 queries = shared_address(dynamic_shared()) + KeyStages<P>::bytes;
  const Query own_queries[2] = {query_of(lane_index() / 4), query_of(lane_index() / 4 + 8)};
  release_next_kernel();
  await_previous_kernel();

  stages.fill();
  for (int i = threadIdx.x; i < 2 * P::size; i += 32 * P::warps) {
    const int row = i / (P::size / 8), column = i % (P::size / 8) * 8;
    const Query query = query_of(row);
    store(shared_at<typename P::Element>(queries + row * pitch) + column,
          load<8>(p.q + batch * p.q_batch + query.head * p.q_head + query.token * p.q_row + column));
  }
  __syncthreads();
  QueryTile<P> own;
  stages.for_each_run([&](int first, u32 key_run, u32 value_run) {
    own.attend(queries, key_run, value_run, [&](float product, int half, int number) {
      const int key = first + number;
      float score = product * P::scale();
      if constexpr (P::has_bias) {
        const Query& query = own_queries[half];
        const float bias = widen(load_bias(p, batch, query.head, query.token, least(key, keys.end - 1)));
        score = P::has_mask && bias <= P::mask_limit() ? bias : score + bias;
      }
      return key < keys.end ? score : minus_infinity();
    });
  });
  write_rows(p, own, rows, split, query_of);
}
