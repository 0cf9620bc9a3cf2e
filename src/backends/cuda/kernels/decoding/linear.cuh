#pragma once

#include "gemm.cuh"
#include "packed_weights.cuh"

// `op::Linear`: x [m, k] by weights [n, k], which are read once. `P` is written by tensor_core/linear.cpp.

INGOT_DEVICE float warp_sum(float x) {
#pragma unroll
  for (int mask = 16; mask > 0; mask /= 2) x += shuffle_xor(x, mask);
  return x;
}

template <int warps>
INGOT_DEVICE float block_sum(float x, float* shared) {
  x = warp_sum(x);
  if (lane_index() == 0) shared[threadIdx.x / 32] = x;
  __syncthreads();
  x = 0;
  for (int warp = 0; warp < warps; ++warp) x += shared[warp];
  return x;
}

/// A block's way to read a row of x, and normalise it if need be. The gains are loaded first, so that this can come
/// before the previous kernel has ended.
template <typename P>
struct RowReader {
  static constexpr int threads = 32 * P::warps, vectors = (P::k / 8 + threads - 1) / threads;

  Vector<float, 8> gains[vectors] = {};

  template <typename Visit>
  static INGOT_DEVICE void for_each_vector(const Visit& visit) {
#pragma unroll
    for (int j = 0; j < vectors; ++j) {
      if (const int k = (j * threads + threadIdx.x) * 8; P::k % (8 * threads) == 0 || k < P::k) visit(j, k);
    }
  }

  explicit INGOT_DEVICE RowReader(const P& p) {
    if constexpr (P::has_gain) for_each_vector([&](int j, int k) { gains[j] = load<8>(p.gain + k); });
  }

  /// Calls `write(k, eight elements)`. `shared` has two floats for each warp.
  template <typename Write>
  INGOT_DEVICE void read(const P& p, const typename P::Input* row, float* shared, const Write& write) const {
    Vector<typename P::Input, 8> x[vectors];
    for_each_vector([&](int j, int k) { x[j] = load<8>(row + k); });
    const auto mean_of = [&](float* scratch, const auto& term) {
      float sum = 0;
      for_each_vector([&](int j, int) {
        for (int i = 0; i < 8; ++i) sum += term(widen(x[j][i]));
      });
      return block_sum<P::warps>(sum, scratch) / P::k;
    };
    float mean = 0, factor = 1;
    if constexpr (P::normalizes) {
      if constexpr (P::centered) mean = mean_of(shared + P::warps, [](float value) { return value; });
      factor = rsqrtf(mean_of(shared, [&](float value) { return (value - mean) * (value - mean); }) + P::epsilon());
    }
    for_each_vector([&](int j, int k) {
      float y[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        y[i] = (widen(x[j][i]) - mean) * factor;
        if constexpr (P::has_gain) y[i] *= gains[j][i];
        if constexpr (P::has_shift) y[i] += p.shift[k + i];
      }
      write(k, narrow<typename P::Result>(y));
    });
  }
};

/// For the kernels that do not normalise x themselves. A block takes a row.
template <typename P>
INGOT_DEVICE void normalize_rows(const P& p) {
  release_next_kernel();
  if constexpr (!P::weights_are_constant) await_previous_kernel();
  const RowReader<P> reader(p);
  if constexpr (P::weights_are_constant) await_previous_kernel();
  const i64 start = i64(blockIdx.x) * P::k;
  reader.read(p, p.x + start, dynamic_shared<float>(),
              [&](int k, const auto& y) { store(p.normalized + start + k, y); });
}

/// The row of the weights for a column of the result, or for what its gate multiplies.
template <typename P>
INGOT_DEVICE int weight_row(int column, bool is_gated_half) {
  return least(column, P::columns - 1) + (P::gated && is_gated_half != P::gate_is_last ? P::columns : 0);
}

template <typename P>
INGOT_DEVICE typename P::Result residual_at(const P& p, int row, int column) {
  if constexpr (P::has_residual) {
    if (row < p.m && column < P::columns) return p.residual[i64(row) * P::columns + column];
  }
  return {};
}

template <typename P>
INGOT_DEVICE void finish_column(const P& p, int row, int column, float sum, float gated_sum, float residual) {
  float bias = 0;
  if constexpr (P::has_bias) {
    bias = p.bias[weight_row<P>(column, false)];
    if constexpr (P::gated) gated_sum += p.bias[weight_row<P>(column, true)];
  }
  const auto y = narrow<typename P::Result>(apply_epilogue<P>(sum, bias, residual) * (P::gated ? gated_sum : 1));
  if constexpr (P::checks_overflow) {
    if (residual - residual == 0 && bias - bias == 0) p.watch.see(y.bits);
  }
  p.out[i64(row) * P::columns + column] = y;
}

/// For any type and any GPU. A warp takes one column of `P::rows` rows.
template <typename P>
INGOT_DEVICE void plain_linear(const P& p) {
  constexpr int column_blocks = (P::columns + P::warps - 1) / P::warps, halves = P::gated ? 2 : 1;
  release_next_kernel();
  await_previous_kernel();
  const int column = blockIdx.x % column_blocks * P::warps + warp_index();
  const int first_row = blockIdx.x / column_blocks * P::rows;
  float sums[P::rows][2] = {};
#pragma unroll 2
  for (int k = lane_index() * 8; k < P::k; k += 32 * 8) {
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      const i64 n = weight_row<P>(column, half == 1);
      const Octet<P> octet = reinterpret_cast<const Octet<P>*>(p.weights)[(n * P::k + k) / 8];
      float scale = 1;
      u32 zero_point = 0;
      if constexpr (P::is_packed) {
        scale = p.scales[n * P::blocks + k / P::block];
        if constexpr (!P::has_codebook) zero_point = p.zero_points[n * P::blocks + k / P::block];
      }
#pragma unroll
      for (int r = 0; r < P::rows; ++r) {
        const auto x = load<8>(p.x + i64(least(first_row + r, p.m - 1)) * P::k + k);
#pragma unroll
        for (int i = 0; i < 8; ++i) sums[r][half] += widen(x[i]) * weight_of(p, octet, i, scale, zero_point);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < P::rows; ++r) {
    const float sum = warp_sum(sums[r][0]), gated_sum = P::gated ? warp_sum(sums[r][1]) : 0;
    const int row = first_row + r;
    if (lane_index() == 0 && row < p.m && column < P::columns) {
      finish_column(p, row, column, sum, gated_sum, widen(residual_at(p, row, column)));
    }
  }
}
