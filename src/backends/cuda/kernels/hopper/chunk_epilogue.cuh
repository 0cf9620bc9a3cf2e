#pragma once

#include "gemm.cuh"
#include "hopper_ops.cuh"

/// A warp's epilogue for chunks of 16 x `P::chunk_n` outputs, in a slot of shared memory that is laid out for TMA. The
/// results replace any residual there. The params of `columns` columns lie in shared memory too.
template <typename P, int columns>
struct ChunkEpilogue {
  using Result = typename P::Result;
  using Residual = typename P::Residual;
  static constexpr int column_param_bytes =
      columns * (P::quantized ? 8 : sizeof(Result));  ///< The bias, then any scales.
  static constexpr int blocks = P::chunk_n / 16;

  const P& p;
  const u32 column_params;
  QuantParams quant_params = {};

  template <typename T>
  INGOT_DEVICE void fetch_vector(u32 to, const T* from, int first_column) const {
    constexpr int per_vector = 16 / sizeof(T);
#pragma unroll
    for (int first = 0; first < columns; first += 32 * per_vector) {
      const int column = first + lane_index() * per_vector;
      if (column < columns) {
        cp_async<true>(to + column * int(sizeof(T)), from + first_column + column, first_column + column < p.n);
      }
    }
  }

  /// With `cp.async`.
  INGOT_DEVICE void fetch_column_params(int batch, int first_column) const {
    if constexpr (P::has_bias) {
      fetch_vector(column_params, p.bias + batch * p.bias_batch, first_column);
      if constexpr (P::quantized)
        fetch_vector(column_params + column_param_bytes / 2, p.scales + batch * p.bias_batch, first_column);
      cp_async_commit();
    }
  }

  INGOT_DEVICE void read_quant_params() {
    if constexpr (P::quantized) quant_params = QuantParams::read(p.quant_params);
  }

  template <typename T>
  static INGOT_DEVICE u32 address_in(u32 slot, int row, int column) {
    constexpr int swizzle_bytes = P::chunk_n * sizeof(T);
    return slot + swizzled<swizzle_bytes>(row * swizzle_bytes + column * int(sizeof(T)));
  }

  /// This lane's row address for `ldmatrix` or `stmatrix` on a block of 16 x 16.
  template <typename T>
  static INGOT_DEVICE u32 row_in(u32 slot, int block) {
    return address_in<T>(slot, lane_index() % 16, block * 16 + lane_index() / 16 * 8);
  }

  /// Whether a lane's pair `i` of a block that starts at `row` lies within M. Rows past M are computed from
  /// uninitialised shared memory, and must not be checked for overflow.
  INGOT_DEVICE bool exists(int row, int i) const {
    return p.m >= P::tile_m || row + lane_index() / 4 + i % 2 * 8 < p.m;
  }

  INGOT_DEVICE void finish_16_bit(const float* acc, int row, int column, u32 slot) const {
    using Pair = Vector<Result, 2>;
    Fragment biases[blocks] = {}, residuals[blocks] = {};
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      if constexpr (P::has_bias) biases[n] = ldmatrix(column_params + (column + n * 16 + lane_index() / 16 * 8) * 2);
      if constexpr (P::has_residual) residuals[n] = ldmatrix(row_in<Result>(slot, n));
    }
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      Fragment results;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        // Words 0 and 1 hold the same bias, as do 2 and 3.
        const auto b = bit_cast<Pair>(biases[n][i / 2 * 2]), r = bit_cast<Pair>(residuals[n][i]);
        const float* pair = acc + n * 8 + i * 2;
        results[i] = pack<Result>(apply_epilogue<P>(pair[0], widen(b[0]), widen(r[0])),
                                  apply_epilogue<P>(pair[1], widen(b[1]), widen(r[1])));
        if (exists(row, i)) watch_pair(p, results[i], biases[n][i / 2 * 2], residuals[n][i]);
      }
      stmatrix(row_in<Result>(slot, n), results);
    }
  }

  // A lane's four pairs of a block, in accumulator order. Only 16-bit elements can use `ldmatrix` and `stmatrix`.

  template <typename T>
  using Pairs = Vector<Unsigned<Vector<T, 2>>, 4>;

  template <typename T>
  static INGOT_DEVICE auto& pair_in(u32 slot, int block, int i) {
    // The swizzle changes only the bits that number a row's 16-byte vectors, so the other addresses follow from this
    // one.
    const u32 first = address_in<T>(slot, lane_index() / 4, lane_index() % 4 * 2);
    const int across = (block * 16 + i / 2 * 8) * sizeof(T), down = i % 2 * 8 * P::chunk_n * sizeof(T);
    return *shared_at<Unsigned<Vector<T, 2>>>((first ^ (across & ~15)) + across % 16 + down);
  }

  template <typename T>
  static INGOT_DEVICE Pairs<T> load_pairs(u32 slot, int block) {
    if constexpr (sizeof(T) == 2) {
      return ldmatrix(row_in<T>(slot, block));
    } else {
      return {pair_in<T>(slot, block, 0), pair_in<T>(slot, block, 1), pair_in<T>(slot, block, 2),
              pair_in<T>(slot, block, 3)};
    }
  }

  template <typename T>
  static INGOT_DEVICE void store_pairs(u32 slot, int block, const Pairs<T>& pairs) {
    if constexpr (sizeof(T) == 2) {
      stmatrix(row_in<T>(slot, block), pairs);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) pair_in<T>(slot, block, i) = pairs[i];
    }
  }

  /// Also serves float32. Reads all of the residual before it stores: the two share the slot, and their elements may
  /// differ in size.
  template <typename Accumulator>
  INGOT_DEVICE void finish_quantized(const Accumulator* acc, int row, int column, u32 slot) const {
    const float* biases = shared_at<float>(column_params) + column + lane_index() % 4 * 2;
    Pairs<Result> results[blocks];
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      Pairs<Residual> residuals = {};
      if constexpr (P::has_residual) residuals = load_pairs<Residual>(slot, n);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int at = n * 16 + i / 2 * 8;
        Vector<float, 2> bias = {}, scale = {1, 1};
        if constexpr (P::has_bias) bias = load<2>(biases + at);
        if constexpr (P::quantized) scale = load<2>(biases + columns + at);
        float pair[2];
#pragma unroll
        for (int j = 0; j < 2; ++j) {
          const float sum = float(acc[n * 8 + i * 2 + j]) * scale[j];
          pair[j] = quant_params.requantize<Result>(
              apply_epilogue<P>(sum, bias[j], quant_params.dequantize<Residual>(residuals[i], j)));
        }
        results[n][i] = bit_cast<Unsigned<Vector<Result, 2>>>(round_to<Result>(pair));
        if (exists(row, i)) watch_pair(p, results[n][i], 0, residuals[i]);
      }
    }
    if constexpr (sizeof(Result) != sizeof(Residual)) __syncwarp();
#pragma unroll
    for (int n = 0; n < blocks; ++n) store_pairs<Result>(slot, n, results[n]);
  }

  /// For the chunk at `row` of the result and `column` of the params.
  template <typename Accumulator>
  INGOT_DEVICE void finish(const Accumulator* acc, int row, int column, u32 slot) const {
    if constexpr (P::quantized || sizeof(Result) == 4) {
      finish_quantized(acc, row, column, slot);
    } else {
      finish_16_bit(acc, row, column, slot);
    }
  }
};
