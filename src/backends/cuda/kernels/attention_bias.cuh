#pragma once

#include "fast_math.cuh"
#include "generated.cuh"
#include "warp_ops.cuh"

// How attention kernels get at the bias, whether it is stored or generated, and which tiles of keys a mask lets them
// skip. `P` is the problem that tensor_core/attention.cpp writes.

template <typename P>
INGOT_DEVICE const auto* stored_bias_row(const P& p, int batch, int head, int query) {
  return p.bias + umod(batch, p.bias_period) * p.bias_batch + head * p.bias_head + query * p.bias_row;
}

template <typename P>
INGOT_DEVICE typename P::Bias load_bias(const P& p, int batch, int head, int query, int key) {
  if constexpr (P::generates_bias) {
    return p.bias_at(umod(batch, p.bias_period), head, query, key)[0];
  } else {
    return stored_bias_row(p, batch, head, query)[key * p.bias_column];
  }
}

/// The bias of `query` for the even `key` and the next, or zeros where there are none.
template <bool may_overhang, typename P>
INGOT_DEVICE Vector<typename P::Bias, 2> load_bias_pair(const P& p, int batch, int head, int query, int key) {
  query = least(query, p.queries - 1);
  Vector<typename P::Bias, 2> pair = {};
  if constexpr (P::bias_in_pairs) {
    if (!may_overhang || key < p.keys) pair = load<2>(stored_bias_row(p, batch, head, query) + key);
  } else {
    if (!may_overhang || key < p.keys) pair[0] = load_bias(p, batch, head, query, key);
    if (!may_overhang || key + 1 < p.keys) pair[1] = load_bias(p, batch, head, query, key + 1);
  }
  return pair;
}

/// What is known of the bias in one tile of the scores. A NaN counts as both infinities.
struct alignas(16) BiasBounds {
  float low, high;
  float floor;  ///< Every row has an element that is at least this.

  /// The table has one entry along each axis on which the bias does not depend.
  template <typename P>
  static INGOT_DEVICE BiasBounds* of_row(const P& p, int batch, int head, int row_tile) {
    const i64 matrix = i64(umod(batch, p.bias_period)) * p.bounds_heads + least(head, p.bounds_heads - 1);
    const i64 row = matrix * p.bounds_rows + least(row_tile, p.bounds_rows - 1);
    return reinterpret_cast<BiasBounds*>(p.bounds) + row * p.bounds_columns;
  }

  static INGOT_DEVICE BiasBounds joined(const BiasBounds& a, const BiasBounds& b) {
    return {fminf(a.low, b.low), fmaxf(a.high, b.high), fminf(a.floor, b.floor)};
  }
};

template <typename Combine, typename T>
INGOT_DEVICE T across_warp(T value, Combine combine) {
#pragma unroll
  for (int mask = 1; mask < 32; mask *= 2) value = combine(value, shuffle_xor(value, mask));
  return value;
}

/// A kernel that fills the table: a block of 8 warps takes a tile, and a warp a row at a time.
template <typename P>
INGOT_DEVICE void bound_bias(const P& p) {
  release_next_kernel();
  const int column = umod(blockIdx.x, p.bounds_columns), line = udiv(blockIdx.x, p.bounds_columns);
  const int row_tile = umod(line, p.bounds_rows), matrix = udiv(line, p.bounds_rows);
  const int head = umod(matrix, p.bounds_heads), batch = udiv(matrix, p.bounds_heads);
  const int rows = P::bias_varies_by_query ? P::tile_queries : 1;
  const auto larger = [](float a, float b) { return fmaxf(a, b); };
  const float infinity = -minus_infinity();
  await_previous_kernel();

  BiasBounds bounds = {infinity, -infinity, infinity};
#pragma unroll 4
  for (int row = warp_index(); row < rows; row += 8) {
    const int query = least(row_tile * P::tile_queries + row, p.queries - 1);
    float high = -infinity;
#pragma unroll
    for (int first = 0; first < P::tile_keys; first += 32) {
      const int key = least(column * P::tile_keys + least(first + lane_index(), P::tile_keys - 1), p.keys - 1);
      const float bias = widen(load_bias(p, batch, head, query, key));
      bounds.low = fminf(bounds.low, bias == bias ? bias : -infinity);
      high = fmaxf(high, bias == bias ? bias : infinity);
    }
    high = across_warp(high, larger);
    bounds = BiasBounds::joined(bounds, {infinity, high, high});
  }
  bounds.low = -across_warp(-bounds.low, larger);

  BiasBounds* by_warp = dynamic_shared<BiasBounds>();
  if (lane_index() == 0) by_warp[threadIdx.x / 32] = bounds;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < 8; ++warp) bounds = BiasBounds::joined(bounds, by_warp[warp]);
  BiasBounds::of_row(p, batch, head, row_tile)[column] = bounds;
}

/// The tiles of keys, at least one, that matter to a block's `P::tile_queries` queries. Whole warps make one.
template <typename P>
struct KeyTiles {
  /// A key whose bias is this far below another's has no weight, short of scores that float16 can hardly hold.
  static constexpr float negligible = 6e4F;

  int first = 0, end;
  const BiasBounds* bounds = nullptr;

  INGOT_DEVICE KeyTiles(const P& p, int first_row)
      : end(most(1, udiv((P::causal ? least(p.keys, first_row + P::tile_queries) : p.keys) + P::tile_keys - 1,
                         P::tile_keys))) {}

  /// Drops masked tiles from both ends. It reads what `bound_bias` wrote.
  INGOT_DEVICE void skip_masked(const P& p, int batch, int head, int first_row) {
    if constexpr (P::skips_tiles) {
      if (p.keys == 0) return;
      bounds = BiasBounds::of_row(p, batch, head, first_row / P::tile_queries);
      // A row that is all masked by a finite number attends to every key alike, so a mask counts only beside a key
      // that the row can see.
      const int seen_by_all = P::causal ? least(end, (first_row + 1) / P::tile_keys) : end;
      float floor = minus_infinity();
      for (int tile = lane_index(); tile < seen_by_all; tile += 32) floor = fmaxf(floor, bounds[tile].floor);
      floor = across_warp(floor, [](float a, float b) { return fmaxf(a, b); });
      // Beside a huge floor, the difference would be lost to rounding.
      const float limit = fabsf(floor) < negligible ? floor - negligible : minus_infinity();

      int low = end - 1, high = 0;
      for (int tile = lane_index(); tile < end; tile += 32) {
        if (bounds[tile].high <= limit) continue;
        low = least(low, tile);
        high = tile;
      }
      first = across_warp(low, [](int a, int b) { return least(a, b); });
      end = most(first, across_warp(high, [](int a, int b) { return most(a, b); })) + 1;
    }
  }

  /// Whether the tile's bias may be other than 0.
  INGOT_DEVICE bool is_biased(int tile) const {
    if constexpr (P::skips_tiles) return bounds != nullptr && (bounds[tile].low != 0 || bounds[tile].high != 0);
    return P::has_bias;
  }
};
