#pragma once

#include "fast_math.cuh"
#include "streaming.cuh"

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

/// A block's keys and values, which pass through `P::stages` stages at the start of shared memory. A tile has 16 keys
/// for each warp.
template <typename P>
struct KeyStages {
  static constexpr int tile_keys = 16 * P::warps, pitch = QueryTile<P>::pitch, tile_bytes = tile_keys * pitch;
  static constexpr int bytes = 2 * P::stages * tile_bytes;

  const typename P::Element *keys, *values;
  i64 key_stride, value_stride;
  KeyRange range;

  INGOT_DEVICE u32 stage(int tile) const {
    return shared_address(dynamic_shared()) + tile % P::stages * 2 * tile_bytes;
  }

  /// A warp copies its own 16 keys.
  INGOT_DEVICE void fetch(int tile) const {
    const int own = threadIdx.x / 32 * 16, first = range.first + tile_keys * tile + own;
#pragma unroll
    for (int pass = 0; pass < P::size / 16 && first < range.end; ++pass) {
      const int i = 32 * pass + lane_index(), row = i / (P::size / 8), column = i % (P::size / 8) * 8;
      const auto copy = [&](u32 to, const auto* from) {
        if constexpr (P::decodes) {
          cp_async_once(to + (own + row) * pitch + 2 * column, from + column, first + row < range.end);
        } else {
          cp_async(to + (own + row) * pitch + 2 * column, from + column, first + row < range.end);
        }
      };
      copy(stage(tile), keys + (first + row) * key_stride);
      copy(stage(tile) + tile_bytes, values + (first + row) * value_stride);
    }
    cp_async_commit();
  }

  INGOT_DEVICE void fill() const {
    for (int tile = 0; tile < P::stages; ++tile) fetch(tile);
  }

  /// After `fill`, calls `visit(first key, its address, its value's address)` for each run of 16 keys. With
  /// `P::decodes`, a warp takes only its own runs, and waits for no other.
  template <typename Visit>
  INGOT_DEVICE void for_each_run(const Visit& visit) const {
    const int own = P::decodes ? 16 * warp_index() : 0;
    const auto synchronize = [] { P::decodes ? __syncwarp() : __syncthreads(); };
    for (int tile = 0, first = range.first; first + own < range.end; ++tile, first += tile_keys) {
      cp_async_wait<P::stages - 1>();
      synchronize();
      for (int run = own; run < (P::decodes ? own + 1 : least(tile_keys, range.end - first)); run += 16)
        visit(first + run, stage(tile) + run * pitch, stage(tile) + tile_bytes + run * pitch);
      synchronize();
      fetch(tile + P::stages);
    }
  }
};

/// Writes the block's `rows` results. With `P::decodes`, all warps have had the same queries.
template <typename P, typename QueryOf>
INGOT_DEVICE void write_rows(const P& p, QueryTile<P>& own, int rows, int split, const QueryOf& query_of) {
  constexpr int sharers = P::decodes ? P::warps : 1;
  float* results = dynamic_shared<float>();
  __syncthreads();  // They take the place of the stages.
  own.write(results + warp_index() * 16 * (P::size + 2));
  __syncthreads();
  for (int i = threadIdx.x; i < rows * P::size; i += 32 * P::warps) {
    const auto line = [&](int other) { return results + (16 * other + i / P::size) * (P::size + 2); };
    Partial all;
#pragma unroll
    for (int other = 0; other < sharers; ++other) all.highest = fmaxf(all.highest, line(other)[P::size]);
#pragma unroll
    for (int other = 0; other < sharers; ++other) {
      const float weight = fast_exp2((line(other)[P::size] - all.highest) * log2_e);
      all.sum += weight * line(other)[i % P::size];
      all.total += weight * line(other)[P::size + 1];
    }
    all.write(p, query_of(i / P::size), split, i % P::size);
  }
}
