#pragma once

#include "fast_math.cuh"
#include "warp_ops.cuh"

// Attention for a few queries, in which `p.splits` blocks share the keys (flash-decoding). They leave partial results
// [B, H, S, splits, D + 2] for `merge_splits`.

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

struct Query {
  int batch, head, token;
};

/// One element of a softmax-weighted sum of values, over some of the keys.
struct Partial {
  float sum = 0, highest = lowest_score, total = 0;

  INGOT_DEVICE void add(const Partial& other) {
    const float both = fmaxf(highest, other.highest), mine = expf(highest - both), theirs = expf(other.highest - both);
    *this = {sum * mine + other.sum * theirs, both, total * mine + other.total * theirs};
  }

  template <typename P>
  INGOT_DEVICE void finish(const P& p, const Query& query, int i) const {
    p.out[query.batch * p.out_batch + query.head * p.out_head + query.token * p.out_row + i] =
        narrow<typename P::Element>(total == 0 ? 0 : sum / total);
  }

  template <typename P>
  INGOT_DEVICE void write(const P& p, const Query& query, int split, int i) const {
    if (p.splits == 1) return finish(p, query, i);
    const i64 number = (i64(query.batch) * p.heads + query.head) * p.tokens + query.token;
    float* to = p.partials + (number * p.splits + split) * (P::size + 2);
    to[i] = sum;
    if (i == 0) to[P::size] = highest, to[P::size + 1] = total;
  }
};

/// A block takes one query, and a thread one element. Each lane weighs one of at most 32 splits.
template <typename P>
INGOT_DEVICE void merge_splits(const P& p) {
  release_next_kernel();
  const int i = least(int(threadIdx.x), P::size - 1), matrix = udiv(int(blockIdx.x), p.tokens);
  const Query query = {udiv(matrix, p.heads), umod(matrix, p.heads), umod(int(blockIdx.x), p.tokens)};
  const float* from = p.partials + i64(blockIdx.x) * p.splits * (P::size + 2);
  const float* own = from + least(lane_index(), p.splits - 1) * (P::size + 2) + P::size;
  await_previous_kernel();
  Partial all = {0, own[0], own[1]};
  float sums[32];
#pragma unroll
  for (int split = 0; split < 32; ++split) sums[split] = split < p.splits ? from[split * (P::size + 2) + i] : 0;
  float highest = all.highest;
  for (int mask = 16; mask > 0; mask /= 2) highest = fmaxf(highest, shuffle_xor(highest, mask));
  const float weight = lane_index() < p.splits ? expf(all.highest - highest) : 0;
  all.total *= weight;
  for (int mask = 16; mask > 0; mask /= 2) all.total += shuffle_xor(all.total, mask);
#pragma unroll
  for (int split = 0; split < 32; ++split) all.sum += shuffle(weight, split) * sums[split];
  if (threadIdx.x < P::size) all.finish(p, query, i);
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

constexpr int key_threads = 128;

/// A block's keys and values, which pass through the start of shared memory 64 at a time, in two stages.
template <typename P>
struct KeyStages {
  static constexpr int pitch = QueryTile<P>::pitch, tile_bytes = 64 * pitch, bytes = 4 * tile_bytes;

  const typename P::Element *keys, *values;
  i64 key_stride, value_stride;
  KeyRange range;

  INGOT_DEVICE u32 stage(int tile) const { return shared_address(dynamic_shared()) + tile % 2 * 2 * tile_bytes; }

  INGOT_DEVICE void fetch(int tile) const {
    if (const int first = range.first + 64 * tile; first < range.end) {
      const auto copy = [&](u32 to, const auto* from, i64 stride) {
        copy_tile<64, P::size, key_threads>(to, pitch, from + first * stride, stride, range.end - first, P::size);
      };
      copy(stage(tile), keys, key_stride);
      copy(stage(tile) + tile_bytes, values, value_stride);
    }
    cp_async_commit();
  }

  /// Calls `visit(first key, its address, its value's address)` for each tile. The first two have been fetched.
  template <typename Visit>
  INGOT_DEVICE void for_each_tile(const Visit& visit) const {
    for (int tile = 0, first = range.first; first < range.end; ++tile, first += 64) {
      cp_async_wait<1>();
      __syncthreads();
      visit(first, stage(tile), stage(tile) + tile_bytes);
      __syncthreads();
      fetch(tile + 2);
    }
  }
};

/// Writes the block's `rows` results, where `sharers` warps have had the same queries. The stages are overwritten.
template <int sharers, typename P, typename QueryOf>
INGOT_DEVICE void write_rows(const P& p, QueryTile<P>& own, int rows, int split, const QueryOf& query_of) {
  float* results = dynamic_shared<float>();
  own.write(results + warp_index() * 16 * (P::size + 2));
  __syncthreads();
  for (int i = threadIdx.x; i < rows * P::size; i += key_threads) {
    Partial all;
#pragma unroll
    for (int other = 0; other < sharers; ++other) {
      const float* from = results + (16 * other + i / P::size) * (P::size + 2);
      all.add({from[i % P::size], from[P::size], from[P::size + 1]});
    }
    all.write(p, query_of(i / P::size), split, i % P::size);
  }
}
