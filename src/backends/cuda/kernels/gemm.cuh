#pragma once

#include "overflow.cuh"
#include "quantized.cuh"

// What all GEMM kernels share. `P` is the problem that tensor_core/gemm_problem.cpp writes: `batches` GEMMs of A [M, K]
// by B [K, N]. A convolution is an implicit GEMM: M runs over the output pixels, N over the filters, K over the
// channels of each tap in turn, and a batch is a group.

enum class Activation { none, relu, leaky_relu, clip, sigmoid, tanh, silu, hard_swish, gelu, gelu_tanh };

template <typename P>
INGOT_DEVICE float activate(float x) {
  constexpr bool may_approximate = sizeof(typename P::Result) <= 2 || P::may_round;
  const auto sigmoid = [](float y) { return may_approximate ? fast_sigmoid(y) : 1 / (1 + expf(-y)); };
  switch (P::activation) {
    case Activation::relu: return at_least(x, 0);
    case Activation::leaky_relu:
      return P::alpha() > 0 && P::alpha() < 1 ? fmaxf(x, x * P::alpha()) : x < 0 ? x * P::alpha() : x;
    case Activation::clip: return -at_least(-at_least(x, P::alpha()), -P::beta());
    case Activation::sigmoid: return sigmoid(x);
    case Activation::tanh: return tanhf(x);
    case Activation::silu: return x * sigmoid(x);
    case Activation::hard_swish: return x * fminf(fmaxf(x * (1.0F / 6) + 0.5F, 0), 1);
    case Activation::gelu: return may_approximate ? fast_gelu(x) : 0.5F * x * erfcf(-0.707106781F * x);
    case Activation::gelu_tanh: return x * sigmoid(x * (1.59576912F + 0.0713548163F * x * x));
    default: return x;
  }
}

template <typename P>
INGOT_DEVICE float apply_epilogue(float sum, float bias, float residual) {
  if constexpr (P::has_bias) sum += bias;
  if constexpr (P::has_residual && P::residual_is_first) sum += residual;
  sum = activate<P>(sum);
  if constexpr (P::has_residual && !P::residual_is_first) sum += residual;
  return sum;
}

/// Checks two packed f16 results for overflow, given their bias and residual if those are f16 too. A constant bias is
/// known to be finite. An infinity that came from A or B is reported as an overflow.
template <typename P>
INGOT_DEVICE void watch_pair(const P& p, u32 results, u32 biases, u32 residuals) {
  if constexpr (P::checks_overflow) {
    if constexpr (P::has_bias && !P::column_params_are_constant && !P::quantized)
      results = unless_infinite(results, biases);
    if constexpr (P::has_residual && is_same<typename P::Residual, f16>) results = unless_infinite(results, residuals);
    p.watch.see(results);
  }
}

/// The elements of A or B in 16 bytes, the unit in which they are copied.
template <typename P>
constexpr int vector_elements = 16 / sizeof(typename P::Element);

// Elements that are read long before their use stay packed in words, since unpacking them would wait for the read.

template <int N, typename T>
INGOT_DEVICE Words<T, N> load_words(const T* address) {
  return *reinterpret_cast<const Words<T, N>*>(address);
}

template <typename T, typename Packed>
INGOT_DEVICE T element_of(const Packed& words, int i) {
  if constexpr (sizeof(words[0]) > sizeof(T)) {
    constexpr int count = 4 / sizeof(T);
    return bit_cast<T>(Unsigned<T>(words[i / count] >> i % count * 8 * sizeof(T)));
  } else {
    return words[i];
  }
}

/// Elements `i` and `i + 1` if they are f16, or a lone one beside a zero.
template <typename T, typename Packed>
INGOT_DEVICE u32 pair_at(const Packed& words, int i) {
  if constexpr (!is_same<T, f16>) {
    return 0;
  } else if constexpr (sizeof(words) == 2) {
    return words[0].bits;
  } else {
    return words[i / 2];
  }
}

/// The epilogue for `N` adjacent outputs of one row, from a column that is a multiple of `N`. Its loads are separate
/// calls, so that a kernel can issue them early.
template <typename P, int N>
struct OutputVector {
  using Result = typename P::Result;
  using Residual = typename P::Residual;
  using Bias = Choose<P::quantized, float, Result>;

  /// What is the same in every row.
  struct ColumnParams {
    Words<Bias, N> bias, scales;
    QuantParams quant_params;
  };

  int batch, row, column;
  ColumnParams column_params = {};
  Words<Residual, N> residual = {};

  INGOT_DEVICE bool exists(const P& p) const { return row < p.m && column < p.n; }

  template <typename T>
  INGOT_DEVICE Words<T, N> read(const P& p, const T* from) const {
    if constexpr (P::results_are_aligned) return load_words<N>(from + column);
    Vector<T, N> elements = {};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (column + i < p.n) elements[i] = from[column + i];
    }
    return bit_cast<Words<T, N>>(elements);
  }

  INGOT_DEVICE void read_column_params(const P& p) {
    if constexpr (P::has_bias) column_params.bias = read(p, p.bias + batch * p.bias_batch);
    if constexpr (P::quantized) {
      column_params.scales = read(p, p.scales + batch * p.bias_batch);
      column_params.quant_params = QuantParams::read(p.quant_params);
    }
  }

  INGOT_DEVICE void read_residual(const P& p) {
    if constexpr (P::has_residual) residual = read(p, p.residual + batch * p.residual_batch + row * p.residual_row);
  }

  /// Returns the results.
  INGOT_DEVICE Vector<Result, N> write(const P& p, const Vector<float, N>& acc) const {
    float results[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float bias = widen(element_of<Bias>(column_params.bias, i));
      if constexpr (P::quantized) {
        constexpr int per_word = sizeof(residual[0]) / sizeof(Residual);
        const auto word = bit_cast<Unsigned<decltype(residual.lanes[0])>>(residual[i / per_word]);
        const float addend = column_params.quant_params.template dequantize<Residual>(word, i % per_word);
        results[i] = column_params.quant_params.template requantize<Result>(
            apply_epilogue<P>(acc[i] * column_params.scales[i], bias, addend));
      } else {
        results[i] = apply_epilogue<P>(acc[i], bias, widen(element_of<Residual>(residual, i)));
      }
    }
    const Vector<Result, N> elements = round_to<Result>(results);
    if constexpr (P::checks_overflow) {
      const auto pairs = bit_cast<Words<Result, N>>(elements);
#pragma unroll
      for (int i = 0; i < N; i += 2)
        watch_pair(p, pair_at<Result>(pairs, i), pair_at<Bias>(column_params.bias, i), pair_at<Residual>(residual, i));
    }
    Result* out = p.out + batch * p.out_batch + row * p.out_row + column;
    if constexpr (P::runs_tail) {
      p.tail(batch * p.m + row, udiv(column, N), elements);
    } else if constexpr (P::results_are_aligned) {
      store(out, elements);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (column + i < p.n) out[i] = elements[i];
      }
    }
    return elements;
  }

  INGOT_DEVICE void finish(const P& p, const Vector<float, N>& acc) {
    read_column_params(p);
    read_residual(p);
    write(p, acc);
  }

  /// Split-K: where one split leaves its partial sums in the workspace.
  INGOT_DEVICE auto* partial_sums(const P& p, int split) const {
    return p.partials + ((i64(split) * p.batches + batch) * p.m + row) * ((p.n + 7) / 8 * 8) + column;
  }

  INGOT_DEVICE void finish_split(const P& p, int split, const Vector<float, N>& acc) {
    if constexpr (P::splits > 1) {
      store(partial_sums(p, split), acc);
    } else {
      finish(p, acc);
    }
  }
};

/// For a kernel with one thread per `OutputVector`. The last threads may get a batch that does not exist.
template <int N, typename P>
INGOT_DEVICE OutputVector<P, N> output_of_thread(const P& p) {
  const int across = udiv(p.n + N - 1, N);
  const i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x, line = udiv(index, across);
  return {int(udiv(line, p.m)), int(umod(line, p.m)), int(umod(index, across)) * N};
}

/// Runs after a cuBLASLt or cuDNN kernel, since those do not check for overflow.
template <typename P>
INGOT_DEVICE void scan_for_overflow(const P& p) {
  release_next_kernel();
  await_previous_kernel();
  OutputVector<P, 8> output = output_of_thread<8>(p);
  if (output.batch >= p.batches) return;
  const Vector<u32, 4> results = output.read(p, p.out + output.batch * p.out_batch + output.row * p.out_row);
  // Unless some result is infinite or NaN, the bias and the residual need not be read.
  u32 carries = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) carries |= (results[i] & 0x7fff7fff) + 0x04000400;
  if ((carries & 0x80008000) == 0) return;
  output.read_column_params(p);
  output.read_residual(p);
#pragma unroll
  for (int i = 0; i < 4; ++i) watch_pair(p, results[i], output.column_params.bias[i], output.residual[i]);
}

/// The split-K reduction and epilogue. It adds in a fixed order, so results are deterministic.
template <typename P>
INGOT_DEVICE void sum_splits(const P& p) {
  release_next_kernel();
  await_previous_kernel();
  OutputVector<P, 4> output = output_of_thread<4>(p);
  if (output.batch >= p.batches) return;
  Vector<float, 4> acc = {};
#pragma unroll
  for (int split = 0; split < P::splits; ++split) {
    const auto part = load<4>(output.partial_sums(p, split));
#pragma unroll
    for (int i = 0; i < 4; ++i) acc[i] += part[i];
  }
  output.finish(p, acc);
}

/// A tile of the result. Tiles are numbered along the columns first, so that neighbours read the same rows. Where B is
/// too large to stay in L2 they go down a band of rows first, and the tiles that run at once form a block.
struct Tile {
  int batch, row, column;
};

template <int tile_m, int tile_n, typename P>
INGOT_DEVICE Tile tile_at(const P& p, int index) {
  const int across = udiv(p.n + tile_n - 1, tile_n), down = udiv(p.m + tile_m - 1, tile_m);
  constexpr int band = 2048 / tile_m;
  index = in_direction(p.backwards, index, p.batches * across * down);
  if (p.batches == 1 && across > 16 && i64(p.n) * p.k * sizeof(typename P::Element) > 12 << 20) {
    const int first = udiv(index, band * across) * band, height = least(band, down - first),
              within = index - first * across;
    return {0, (first + umod(within, height)) * tile_m, udiv(within, height) * tile_n};
  }
  const int line = udiv(index, across);
  const int column = umod(index, across) * tile_n;
  if (p.batches == 1) return {0, line * tile_m, column};
  return {udiv(line, down), umod(line, down) * tile_m, column};
}

/// Split-K: the first of the `k_tiles` that `split` takes.
template <typename P>
INGOT_DEVICE int first_k_tile_of(int split, int k_tiles) {
  return udiv(split * k_tiles, P::splits);
}

/// Addresses one row of A. For a convolution that is a row of the im2col matrix, gathered from the image.
template <typename P, bool = P::is_convolution>
struct RowOfA {
  const typename P::Element* start;
  bool exists;

  INGOT_DEVICE void seek(const P& p, int batch, int row) {
    start = p.a + batch * p.a_batch + row * p.a_row;
    exists = row < p.m;
  }

  /// Whether element `k` is in memory, and not a zero of the padding.
  INGOT_DEVICE bool locate(const P& p, int k, const typename P::Element*& address) const {
    address = start + k * p.a_column;
    return exists && k < p.k;
  }
};

template <typename P>
struct RowOfA<P, true> {
  /// The pixel that tap 0 reads, which may lie in the padding. For a transposed convolution, the image's first pixel.
  const typename P::Element* start;
  int z, y, x;  ///< Where tap 0 reads; for a transposed convolution, times the stride.
  bool exists;

  static INGOT_DEVICE int first_input(int out, int stride, int pad) {
    return P::transposed ? out + pad : out * stride - pad;
  }
  static INGOT_DEVICE i64 offset_of(const P& p, int z, int y, int x) {
    return ((z * p.in_y + y) * p.in_x + x) * p.a_row;
  }

  INGOT_DEVICE void seek(const P& p, int batch, int row) {
    const int line = udiv(row, p.out_x), plane = udiv(line, p.out_y);
    x = first_input(umod(row, p.out_x), p.stride_x, p.pad_x);
    y = first_input(umod(line, p.out_y), p.stride_y, p.pad_y);
    z = first_input(umod(plane, p.out_z), p.stride_z, p.pad_z);
    start = p.a + batch * p.a_batch + i64(udiv(plane, p.out_z)) * p.in_z * p.in_y * p.in_x * p.a_row;
    if constexpr (!P::transposed) start += offset_of(p, z, y, x);
    exists = row < p.m;
  }

  /// The input coordinate that is `reach` into the window. It is negative where a transposed convolution has none.
  static INGOT_DEVICE int source(int first, int reach, int stride) {
    if constexpr (!P::transposed) return first + reach;
    return (first - reach) % stride == 0 ? (first - reach) / stride : -1;
  }

  /// All rows share the part that depends on `k`.
  INGOT_DEVICE bool locate(const P& p, int k, const typename P::Element*& address) const {
    const int tap = udiv(k, p.channels), tap_line = udiv(tap, p.window_x);
    const int dx = umod(tap, p.window_x) * p.dilation_x, dy = umod(tap_line, p.window_y) * p.dilation_y;
    const int dz = umod(udiv(tap_line, p.window_y), p.window_z) * p.dilation_z;
    const int from_x = source(x, dx, p.stride_x), from_y = source(y, dy, p.stride_y),
              from_z = source(z, dz, p.stride_z);
    const i64 pixel = P::transposed ? offset_of(p, from_z, from_y, from_x) : offset_of(p, dz, dy, dx);
    address = start + (pixel + umod(k, p.channels));
    return exists && k < p.k && u32(from_x) < u32(p.in_x) && u32(from_y) < u32(p.in_y) && u32(from_z) < u32(p.in_z);
  }
};
