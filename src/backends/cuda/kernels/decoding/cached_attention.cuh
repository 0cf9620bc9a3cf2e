#pragma once

#include "fast_math.cuh"
#include "warp_ops.cuh"

// `op::CachedAttention`. `P` is written by tensor_core/cached_attention.cpp. Lengths are read on the device, so a
// launch is the same for every token. With one query a sequence, `p.splits` blocks share its keys, and leave partial
// results [B, H, splits, D + 2] for `merge_splits`.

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

/// One split's part of the keys from `first` to `end`.
struct KeyRange {
  int first, end;

  INGOT_DEVICE KeyRange part(int split, int splits) const {
    const int length = udiv(most(end - first, 0) + 16 * splits - 1, 16 * splits) * 16;
    return {first + split * length, least(first + (split + 1) * length, end)};
  }
};

/// A running softmax starts from this maximum, so that a hidden key gives 0 rather than NaN.
constexpr float lowest_score = -3.40282347e38F;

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
INGOT_DEVICE float query_at(const P& p, int batch, int head, int token, int i) {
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
INGOT_DEVICE float score_of(const P& p, float product, int batch, int head, int token, int key) {
  float score = product * P::scale();
  if (P::softcap() > 0) score = P::softcap() * tanhf(score / P::softcap());
  if constexpr (P::has_bias) {
    const float bias = p.bias[batch * p.bias_batch + head * p.bias_head + token * p.bias_token + key * p.bias_key];
    score = bias == minus_infinity() ? bias : score + bias;
  }
  return score;
}

/// One element of a softmax-weighted sum of values, over some of the keys.
struct Partial {
  float sum = 0, highest = lowest_score, total = 0;

  INGOT_DEVICE void add(const Partial& other) {
    const float both = fmaxf(highest, other.highest), mine = expf(highest - both), theirs = expf(other.highest - both);
    *this = {sum * mine + other.sum * theirs, both, total * mine + other.total * theirs};
  }

  template <typename P>
  INGOT_DEVICE void finish(const P& p, i64 query, int i) const {
    p.out[query * P::size + i] = narrow<typename P::Element>(total == 0 ? 0 : sum / total);
  }

  /// `query` counts through [B, S, H].
  template <typename P>
  INGOT_DEVICE void write(const P& p, i64 query, int split, int i) const {
    if (p.splits == 1) return finish(p, query, i);
    float* to = p.partials + (query * p.splits + split) * (P::size + 2);
    to[i] = sum;
    if (i == 0) to[P::size] = highest, to[P::size + 1] = total;
  }
};

/// A block takes one head of one query.
template <typename P>
INGOT_DEVICE void merge_splits(const P& p) {
  release_next_kernel();
  await_previous_kernel();
  for (int i = threadIdx.x; i < P::size; i += blockDim.x) {
    Partial all;
#pragma unroll 16
    for (int split = 0; split < p.splits; ++split) {
      const float* from = p.partials + (i64(blockIdx.x) * p.splits + split) * (P::size + 2);
      all.add({from[i], from[P::size], from[P::size + 1]});
    }
    all.finish(p, blockIdx.x, i);
  }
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
    q[i] = 32 * i + lane < P::size ? query_at(p, batch, head, token, 32 * i + lane) : 0;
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
      scores[j] = first + j < keys.end ? score_of(p, scores[j], batch, head, token, first + j) : minus_infinity();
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
    if (32 * i + lane < P::size)
      Partial{sums[i], highest, total}.write(p, i64(row) * P::heads + head, split, 32 * i + lane);
  }
}

/// A warp's running attention of 16 queries. A lane has two of them, as in an accumulator fragment.
template <typename P>
struct QueryTile {
  using T = typename P::Element;
  static constexpr int pitch = 2 * P::size + 16;

  float sums[P::size / 8][4] = {};
  float highest[2] = {lowest_score, lowest_score}, total[2] = {};

  /// Takes in 16 keys. `score(product, row, key)` is for the lane's row 0 or 1, and a key from 0 to 15.
  template <typename Score>
  INGOT_DEVICE void attend(u32 queries, u32 keys, u32 values, const Score& score) {
    float scores[2][4] = {};
#pragma unroll
    for (int i = 0; i < P::size / 16; ++i) {
      const Fragment q = load_a_fragment(queries + 32 * i, pitch), k = load_b_k_major(keys + 32 * i, pitch);
      mma<T>(scores[0], q, k[0], k[1]);
      mma<T>(scores[1], q, k[2], k[3]);
    }
    Fragment weights;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float own[4], now = highest[row];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        own[i] = score(scores[i / 2][2 * row + i % 2], row, i / 2 * 8 + lane_index() % 4 * 2 + i % 2);
        now = fmaxf(now, own[i]);
      }
      now = fmaxf(now, shuffle_xor(now, 1));
      now = fmaxf(now, shuffle_xor(now, 2));
      const float kept = fast_exp2((highest[row] - now) * log2_e);
      highest[row] = now;
      for (int i = 0; i < 4; ++i) own[i] = fast_exp2((own[i] - now) * log2_e);
      total[row] = total[row] * kept + own[0] + own[1] + own[2] + own[3];
      weights[row] = pack<T>(own[0], own[1]);
      weights[row + 2] = pack<T>(own[2], own[3]);
#pragma unroll
      for (int i = 0; i < P::size / 4; ++i) sums[i / 2][2 * row + i % 2] *= kept;
    }
#pragma unroll
    for (int i = 0; i < P::size / 16; ++i) {
      const Fragment v = load_b_n_major(values + 32 * i, pitch);
      mma<T>(sums[2 * i], weights, v[0], v[1]);
      mma<T>(sums[2 * i + 1], weights, v[2], v[3]);
    }
  }

  /// As [16][D + 2], like a split's partial results.
  INGOT_DEVICE void write(float* to) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float* line = to + (lane_index() / 4 + 8 * row) * (P::size + 2);
      total[row] += shuffle_xor(total[row], 1);
      total[row] += shuffle_xor(total[row], 2);
      if (lane_index() % 4 == 0) line[P::size] = highest[row], line[P::size + 1] = total[row];
#pragma unroll
      for (int i = 0; i < P::size / 4; ++i)
        line[i / 2 * 8 + lane_index() % 4 * 2 + i % 2] = sums[i / 2][2 * row + i % 2];
    }
  }
};

/// A block of four warps takes one key head, and reads its keys 64 at a time. Its rows are queries, with the heads of
/// the group side by side.
///
/// With `P::decodes` there is one token: the warps share its 16 rows and split the keys, and the block appends the new
/// key itself. Otherwise each warp has 16 rows of its own, and `append_to_cache` has run.
template <typename P>
INGOT_DEVICE void mma_cached_attention(const P& p) {
  using T = typename P::Element;
  constexpr int threads = 128, shared_heads = P::heads / P::groups, rows = P::decodes ? 16 : 64;
  constexpr int pitch = QueryTile<P>::pitch, tile_bytes = 64 * pitch;
  const int parts = P::decodes ? p.splits : (p.tokens * shared_heads + rows - 1) / rows;
  // Later queries see more keys, so they start first.
  const int part = parts - 1 - udiv(int(blockIdx.x), p.batches * P::groups), group = blockIdx.x % P::groups;
  const int batch = umod(int(blockIdx.x) / P::groups, p.batches), warp = warp_index();
  const int first_row = P::decodes ? 0 : part * rows;
  const int row_count = P::decodes ? shared_heads : least(rows, p.tokens * shared_heads - first_row);
  const auto token_of = [&](int row) { return (first_row + least(row, row_count - 1)) / shared_heads; };
  const auto head_of = [&](int row) { return group * shared_heads + (first_row + row) % shared_heads; };
  const u32 stages = shared_address(dynamic_shared()), queries = stages + 4 * tile_bytes;
  T* fresh = shared_at<T>(queries + rows * pitch);  // The new key, then the new value.
  release_next_kernel();
  await_previous_kernel();

  const Sequence<P> sequence(p, batch);
  KeyRange keys = {sequence.first_key(token_of(0)), sequence.end_key(token_of(rows))};
  if constexpr (P::decodes) keys = keys.part(part, parts);
  const auto fetch = [&](int tile) {
    if (const int first = keys.first + 64 * tile; first < keys.end) {
      const i64 at = cache_offset(p, batch, group, first);
      const u32 to = stages + tile % 2 * 2 * tile_bytes;
      copy_tile<64, P::size, threads>(to, pitch, p.key_cache + at, P::size, keys.end - first, P::size);
      copy_tile<64, P::size, threads>(to + tile_bytes, pitch, p.value_cache + at, P::size, keys.end - first, P::size);
    }
    cp_async_commit();
  };
  fetch(0);
  fetch(1);
  // All the loads come before the stores, so that their latencies overlap.
  constexpr int filled = (P::decodes ? shared_heads : rows) * P::size, loads = (filled + threads - 1) / threads;
  float elements[loads];
#pragma unroll
  for (int j = 0; j < loads; ++j) {
    const int i = j * threads + threadIdx.x, row = least(i / P::size, row_count - 1);
    elements[j] = query_at(p, batch, head_of(row), token_of(row), i % P::size);
  }
  for (int i = threadIdx.x; P::decodes && i < P::size; i += threads) {
    const NewEntry<P> entry(p, batch, group, 0, i);
    fresh[i] = entry.key;
    fresh[P::size + i] = entry.value;
    const i64 at = cache_offset(p, batch, group, sequence.start) + i;
    if (part == 0) p.key_cache[at] = entry.key, p.value_cache[at] = entry.value;
  }
#pragma unroll
  for (int j = 0; j < rows * P::size / threads; ++j) {
    const int i = j * threads + threadIdx.x;
    shared_at<T>(queries + i / P::size * pitch)[i % P::size] = narrow<T>(j < loads ? elements[least(j, loads - 1)] : 0);
  }

  QueryTile<P> own;
  const int own_row = (P::decodes ? 0 : 16 * warp) + lane_index() / 4;
  for (int tile = 0, first = keys.first; first < keys.end; ++tile, first += 64) {
    const u32 stage = stages + tile % 2 * 2 * tile_bytes;
    cp_async_wait<1>();
    __syncthreads();
    if (const int at = sequence.start - first; P::decodes && at >= 0 && at < 64) {
      // The copy from the cache may have come before the new entry.
      for (int i = threadIdx.x; i < 2 * P::size; i += threads) {
        shared_at<T>(stage + i / P::size * tile_bytes + at * pitch)[i % P::size] = fresh[i];
      }
      __syncthreads();
    }
    for (int run = P::decodes ? 16 * warp : 0; run < 64 && first + run < keys.end; run += P::decodes ? 64 : 16) {
      own.attend(
          queries + own_row / 16 * 16 * pitch, stage + run * pitch, stage + tile_bytes + run * pitch,
          [&](float product, int half, int number) {
            const int row = own_row + 8 * half, token = P::decodes ? 0 : token_of(row), key = first + run + number;
            const bool is_seen = key < least(keys.end, sequence.end_key(token)) && key >= sequence.first_key(token);
            return is_seen ? score_of(p, product, batch, head_of(row), token, key) : minus_infinity();
          });
    }
    __syncthreads();
    fetch(tile + 2);
  }

  float* results = dynamic_shared<float>();
  own.write(results + warp * 16 * (P::size + 2));
  __syncthreads();
  for (int i = threadIdx.x; i < row_count * P::size; i += threads) {
    const int row = i / P::size;
    Partial all;
#pragma unroll
    for (int other = 0; other < (P::decodes ? 4 : 1); ++other) {
      const float* from = results + (16 * other + row) * (P::size + 2);
      all.add({from[i % P::size], from[P::size], from[P::size + 1]});
    }
    all.write(p, (i64(batch) * p.tokens + token_of(row)) * P::heads + head_of(row), P::decodes ? part : 0, i % P::size);
  }
}
