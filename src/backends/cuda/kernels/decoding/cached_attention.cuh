#pragma once

#include "split_keys.cuh"

// `op::CachedAttention`. `P` is written by tensor_core/cached_attention.cpp. Lengths are read on the device, so a
// launch is the same for every token.

/// Where one sequence's new tokens go, and which keys its queries see.
template <typename P>
struct Sequence {
  int start, end, first_position;

  INGOT_DEVICE Sequence(const P& p, int batch)
      : start(least(most(p.starts[batch], 0), p.capacity - p.tokens)),
        end(least(most(p.ends[batch], 0), p.capacity)),
        first_position(P::counts_from_end ? end - p.tokens : start) {}

  INGOT_DEVICE int first_key(int token) const {
    return P::window > 0 ? most(first_position + token + 1 - P::window, 0) : 0;
  }
  INGOT_DEVICE int end_key(int token) const { return P::causal ? least(first_position + token + 1, end) : end; }
};

template <typename P>
INGOT_DEVICE float rotated(const P& p, const typename P::Element* head, int batch, int token, int i) {
  if constexpr (P::turned > 0) {
    constexpr int step = P::interleaved ? 1 : P::turned / 2;
    if (P::turned == P::size || i < P::turned) {
      const bool is_first = i / step % 2 == 0;
      const float sine = p.sines[batch * p.sines_batch + token * p.sines_token + i];
      return widen(head[i]) * p.cosines[batch * p.cosines_batch + token * p.cosines_token + i] +
             widen(head[is_first ? i + step : i - step]) * (is_first ? -sine : sine);
    }
  }
  return widen(head[i]);
}

template <typename P>
INGOT_DEVICE float query_at(const P& p, const Query& query, int i) {
  const auto [batch, head, token] = query;
  return rotated(p, p.q + batch * p.q_batch + head * p.q_head + token * p.q_token, batch, token, i);
}

/// Element `i` of a new token's key and value, as the caches hold them.
template <typename P>
struct NewEntry {
  typename P::Cached key, value;

  INGOT_DEVICE NewEntry(const P& p, int batch, int group, int token, int i)
      : key(narrow<typename P::Cached>(
            rotated(p, p.k + batch * p.k_batch + group * p.k_head + token * p.k_token, batch, token, i))),
        value(narrow<typename P::Cached>(widen(p.v[batch * p.v_batch + group * p.v_head + token * p.v_token + i]))) {}
};

template <typename P>
INGOT_DEVICE i64 cache_offset(const P& p, int batch, int group, int position) {
  return ((i64(batch) * P::groups + group) * p.capacity + position) * P::size;
}

/// What the softmax takes for the product of a query and a key that it sees.
template <typename P>
INGOT_DEVICE float score_of(const P& p, float product, const Query& query, int key) {
  float score = product * P::scale();
  if (P::softcap() > 0) score = P::softcap() * tanhf(score / P::softcap());
  if constexpr (P::has_bias) {
    const auto [batch, head, token] = query;
    const float bias = p.bias[batch * p.bias_batch + head * p.bias_head + token * p.bias_token + key * p.bias_key];
    score = bias == minus_infinity() ? bias : score + bias;
  }
  return score;
}

/// A block takes one token.
template <typename P>
INGOT_DEVICE void append_to_cache(const P& p) {
  release_next_kernel();
  await_previous_kernel();
  const int batch = udiv(int(blockIdx.x), p.tokens), token = umod(int(blockIdx.x), p.tokens);
  const int position = Sequence<P>(p, batch).start + token;
  for (int i = threadIdx.x; i < P::groups * P::size; i += blockDim.x) {
    const NewEntry<P> entry(p, batch, i / P::size, token, i % P::size);
    const i64 at = cache_offset(p, batch, i / P::size, position) + i % P::size;
    p.key_cache[at] = entry.key;
    p.value_cache[at] = entry.value;
  }
}

/// For any types and any GPU, after `append_to_cache`. A warp takes one split of one head of one query. Neighbouring
/// warps have heads of one group, which meet in the L1 cache.
template <typename P>
INGOT_DEVICE void plain_cached_attention(const P& p) {
  constexpr int per_lane = (P::size + 31) / 32, abreast = 4;
  release_next_kernel();
  await_previous_kernel();
  const i64 task = i64(blockIdx.x) * (blockDim.x / 32) + warp_index();
  const int head = task % P::heads, split = umod(task / P::heads, p.splits), lane = lane_index();
  const int row = udiv(task / P::heads, p.splits), batch = udiv(row, p.tokens), token = umod(row, p.tokens);
  if (batch >= p.batches) return;
  const Sequence<P> sequence(p, batch);
  const KeyRange keys = KeyRange{sequence.first_key(token), sequence.end_key(token)}.part(split, p.splits);
  const i64 cached = cache_offset(p, batch, head / (P::heads / P::groups), 0);
  const auto element = [&](const typename P::Cached* cache, int key, int i) {
    return 32 * i + lane < P::size && key < keys.end ? widen(cache[cached + i64(key) * P::size + 32 * i + lane]) : 0;
  };
  float q[per_lane], sums[per_lane] = {}, highest = lowest_score, total = 0;
  for (int i = 0; i < per_lane; ++i)
    q[i] = 32 * i + lane < P::size ? query_at(p, {batch, head, token}, 32 * i + lane) : 0;
  for (int first = keys.first; first < keys.end; first += abreast) {
    float scores[abreast] = {}, values[abreast][per_lane];
    const float before = highest;
#pragma unroll
    for (int j = 0; j < abreast; ++j) {
#pragma unroll
      for (int i = 0; i < per_lane; ++i) {
        scores[j] += q[i] * element(p.key_cache, first + j, i);
        values[j][i] = element(p.value_cache, first + j, i);
      }
    }
#pragma unroll
    for (int j = 0; j < abreast; ++j) {
      for (int mask = 16; mask > 0; mask /= 2) scores[j] += shuffle_xor(scores[j], mask);
      scores[j] = first + j < keys.end ? score_of(p, scores[j], {batch, head, token}, first + j) : minus_infinity();
      highest = fmaxf(highest, scores[j]);
    }
    const float kept = expf(before - highest);
    total *= kept;
    for (int i = 0; i < per_lane; ++i) sums[i] *= kept;
#pragma unroll
    for (int j = 0; j < abreast; ++j) {
      const float weight = expf(scores[j] - highest);
      total += weight;
      for (int i = 0; i < per_lane; ++i) sums[i] += weight * values[j][i];
    }
  }
#pragma unroll
  for (int i = 0; i < per_lane; ++i) {
    if (32 * i + lane < P::size) Partial{sums[i], highest, total}.write(p, {batch, head, token}, split, 32 * i + lane);
  }
}

/// A block takes one key head. Its rows are queries, with the heads of
/// the group side by side.
///
/// With `P::decodes` there is one token: the warps share its 16 rows and split the keys, and the block appends the new
/// key itself. Otherwise each warp has 16 rows of its own, and `append_to_cache` has run.
template <typename P>
INGOT_DEVICE void mma_cached_attention(const P& p) {
  using T = typename P::Element;
  constexpr int shared_heads = P::heads / P::groups, threads = 32 * P::warps, rows = P::decodes ? 16 : 16 * P::warps;
  constexpr int pitch = QueryTile<P>::pitch;
  const int parts = P::decodes ? p.splits : (p.tokens * shared_heads + rows - 1) / rows;
  // Later queries see more keys, so they start first.
  const int part = parts - 1 - udiv(int(blockIdx.x), p.batches * P::groups), group = blockIdx.x % P::groups;
  const int batch = umod(int(blockIdx.x) / P::groups, p.batches), warp = warp_index();
  const int first_row = P::decodes ? 0 : part * rows;
  const int row_count = P::decodes ? shared_heads : least(rows, p.tokens * shared_heads - first_row);
  const auto query_of = [&](int row) {
    row = first_row + least(row, row_count - 1);
    return Query{batch, group * shared_heads + row % shared_heads, P::decodes ? 0 : row / shared_heads};
  };
  const u32 queries = shared_address(dynamic_shared()) + KeyStages<P>::bytes;
  T* fresh = shared_at<T>(queries + rows * pitch);  // The new key, then the new value.
  const i64 cached = cache_offset(p, batch, group, 0);
  release_next_kernel();
  await_previous_kernel();

  const Sequence<P> sequence(p, batch);
  KeyRange keys = {sequence.first_key(query_of(0).token), sequence.end_key(query_of(rows).token)};
  if constexpr (P::decodes) keys = keys.part(part, parts);
  const KeyStages<P> stages = {p.key_cache + cached, p.value_cache + cached, P::size, P::size, keys};
  stages.fill();
  // All the loads come before the stores, so that their latencies overlap.
  constexpr int filled = (P::decodes ? shared_heads : rows) * P::size, loads = (filled + threads - 1) / threads;
  float elements[loads];
#pragma unroll
  for (int j = 0; j < loads; ++j) {
    const int i = j * threads + threadIdx.x;
    elements[j] = query_at(p, query_of(i / P::size), i % P::size);
  }
  for (int i = threadIdx.x; P::decodes && i < P::size; i += threads) {
    const NewEntry<P> entry(p, batch, group, 0, i);
    fresh[i] = entry.key;
    fresh[P::size + i] = entry.value;
    const i64 at = cache_offset(p, batch, group, sequence.start) + i;
    if (part == 0) p.key_cache[at] = entry.key, p.value_cache[at] = entry.value;
  }
#pragma unroll
  for (int j = 0; j < (rows * P::size + threads - 1) / threads; ++j) {
    const int i = j * threads + threadIdx.x;
    const T element = narrow<T>(j < loads ? elements[least(j, loads - 1)] : 0);
    if (i < rows * P::size) shared_at<T>(queries + i / P::size * pitch)[i % P::size] = element;
  }
  __syncthreads();

  QueryTile<P> own;
  const int own_row = (P::decodes ? 0 : 16 * warp) + lane_index() / 4;
  stages.for_each_run([&](int first, u32 key_run, u32 value_run) {
    if (const int at = sequence.start - first; P::decodes && at >= 0 && at < 16) {
      // The copy from the cache may have come before the new entry.
      for (int i = lane_index(); i < 2 * P::size; i += 32)
        shared_at<T>((i < P::size ? key_run : value_run) + at * pitch)[i % P::size] = fresh[i];
      __syncwarp();
    }
    own.attend(queries + own_row / 16 * 16 * pitch, key_run, value_run, [&](float product, int half, int number) {
      const Query query = query_of(own_row + 8 * half);
      const int key = first + number;
      const bool is_seen =
          key < least(keys.end, sequence.end_key(query.token)) && key >= sequence.first_key(query.token);
      return is_seen ? score_of(p, product, query, key) : minus_infinity();
    });
  });
  write_rows(p, own, row_count, P::decodes ? part : 0, query_of);
}
