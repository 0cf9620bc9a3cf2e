#pragma once

#include "online_softmax.cuh"

// Attention over many short sequences, each of which fits one tile. Reading the bias would cost as much as all the
// rest, so a block keeps it in registers and goes through several sequences that share it, fetching one ahead.

template <typename P>
INGOT_DEVICE void window_attention(const P& p) {
  using Layout = HeadLayout<P>;
  constexpr int warps = (P::queries + 15) / 16, blocks = (P::keys + 7) / 8;
  constexpr int threads = warps * 32, key_rows = (P::keys + 15) / 16 * 16;
  constexpr int keys_at = warps * 16 * Layout::pitch, values_at = keys_at + key_rows * Layout::pitch;
  constexpr int stage_bytes = values_at + key_rows * Layout::pitch;

  const int head = umod(blockIdx.x, p.heads), kv_head = udiv(head, p.gqa_group_size);
  const int first_batch = udiv(blockIdx.x, p.heads), batch_step = p.batch_groups * p.bias_period;
  const int warp_row = warp_index() * 16;
  const u32 ring = shared_address(dynamic_shared());

  const auto fetch = [&](int batch, u32 stage) {
    copy_tile<warps * 16, Layout::head_dim, threads>(stage, Layout::pitch, p.q + batch * p.q_batch + head * p.q_head,
                                                     p.q_row, P::queries, P::head_dim);
    copy_tile<key_rows, Layout::head_dim, threads>(
        stage + keys_at, Layout::pitch, p.k + batch * p.k_batch + kv_head * p.k_head, p.k_row, P::keys, P::head_dim);
    copy_tile<key_rows, Layout::v_head_dim, threads>(stage + values_at, Layout::pitch,
                                                     p.v + batch * p.v_batch + kv_head * p.v_head, p.v_row, P::keys,
                                                     P::v_head_dim);
    cp_async_commit();
  };

  release_next_kernel();
  if constexpr (!P::bias_is_constant) await_previous_kernel();
  float bias[blocks][4] = {};
#pragma unroll
  for (int i = 0; i < blocks * 2; ++i) {
    const int row = warp_row + i % 2 * 8 + lane_index() / 4, key = i / 2 * 8 + lane_index() % 4 * 2;
    Vector<typename P::Bias, 2> pair = {};
    if constexpr (P::has_bias) pair = load_bias_pair<true>(p, first_batch, head, row, key);
#pragma unroll
    for (int j = 0; j < 2; ++j)
      bias[i / 2][i % 2 * 2 + j] = key + j < P::keys ? bias_exponent(pair[j]) : minus_infinity();
  }
  if constexpr (P::bias_is_constant) await_previous_kernel();

  fetch(first_batch, ring);
  for (int batch = first_batch, stage = 0; batch < p.batches; batch += batch_step, stage = stage_bytes - stage) {
    cp_async_wait<0>();
    __syncthreads();
    if (P::repeats > 1 && batch + batch_step < p.batches) fetch(batch + batch_step, ring + stage_bytes - stage);

    OnlineSoftmax<P> softmax;
    softmax.load_queries(ring + stage + warp_row * Layout::pitch);
    float scores[1][blocks][4] = {};
    softmax.score(ring + stage + keys_at, scores);
#pragma unroll
    for (int i = 0; i < blocks * 4; ++i) {
      scores[0][i / 4][i % 4] = biased_exponent<P>(scores[0][i / 4][i % 4], bias[i / 4][i % 4]);
    }
    softmax.accumulate(scores, 1.0F, ring + stage + values_at, true);
    softmax.store_rows(dynamic_shared() + stage + warp_row * Layout::pitch,
                       p.out + batch * p.out_batch + head * p.out_head + warp_row * p.out_row, p.out_row,
                       P::queries - warp_row);
  }
}
