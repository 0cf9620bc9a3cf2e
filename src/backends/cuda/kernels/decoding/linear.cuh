#pragma once

#include "gemm.cuh"
#include "warp_ops.cuh"

// `op::Linear`: x [m, k] by weights [n, k], which are read once. `P` is written by tensor_core/linear.cpp.

constexpr int linear_warps = 8, linear_threads = 32 * linear_warps;

/// Eight neighbouring weights as they are stored.
template <typename P>
using Octet = Vector<u32, P::bits / 4>;

template <typename P>
INGOT_DEVICE float weight_of(const Octet<P>& octet, int i, float scale, u32 zero_point) {
  if constexpr (is_same<typename P::Code, u8>) {
    const u32 code = octet[i * P::bits / 32] >> i * P::bits % 32 & ((1 << P::bits) - 1);
    // As the low bits of 2^23, which is faster than a conversion.
    return (bit_cast<float>(0x4b000000 | code) - bit_cast<float>(0x4b000000 | zero_point)) * scale;
  } else {
    return widen(bit_cast<Vector<typename P::Code, 8>>(octet)[i]) * scale;
  }
}

/// `a * b + c`, on pairs of 16-bit floats.
template <typename T>
INGOT_DEVICE u32 fma_pairs(u32 a, u32 b, u32 c) {
#ifdef INGOT_HOST
  const auto at = [](u32 pair, int i) { return widen(T{u16(pair >> 16 * i)}); };
  return pack<T>(at(a, 0) * at(b, 0) + at(c, 0), at(a, 1) * at(b, 1) + at(c, 1));
#else
  if constexpr (is_same<T, f16>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
#endif
}

/// The weights as pairs of 16-bit floats. Those of 4 bits come as (0, 4), (1, 5), (2, 6) and (3, 7).
template <typename P>
INGOT_DEVICE Fragment weight_pairs(const Octet<P>& octet, float scale, u32 zero_point) {
  using T = typename P::Result;
  Fragment pairs;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (P::bits == 16) {
      pairs[i] = octet[i];
    } else if constexpr (P::bits == 8) {
      pairs[i] =
          pack<T>(weight_of<P>(octet, 2 * i, scale, zero_point), weight_of<P>(octet, 2 * i + 1, scale, zero_point));
    } else {
      // Each code becomes the low bits of a number whose ulp is 1.
      constexpr u32 base = is_same<T, f16> ? 0x64006400 : 0x43004300, ones = is_same<T, f16> ? 0x3c003c00 : 0x3f803f80;
      constexpr u32 signs = 0x80008000;
      const u32 centered =
          fma_pairs<T>((octet[0] >> 4 * i & 0x000f000f) | base, ones, zero_point * 0x10001 + (base | signs));
      pairs[i] = fma_pairs<T>(centered, pack<T>(scale, scale), signs);
    }
  }
  return pairs;
}

/// The sum over each `team` of neighbouring threads. A team of more than a warp is the block.
template <int team>
INGOT_DEVICE float team_sum(float x, float* shared) {
#pragma unroll
  for (int mask = least(team, 32) / 2; mask > 0; mask /= 2) x += shuffle_xor(x, mask);
  if constexpr (team > 32) {
    if (lane_index() == 0) shared[threadIdx.x / 32] = x;
    __syncthreads();
    x = 0;
    for (int warp = 0; warp < linear_warps; ++warp) x += shared[warp];
  }
  return x;
}

/// Each team normalises one row, perhaps in place. `shared` has two floats for each warp.
template <int team, typename P, typename From, typename To>
INGOT_DEVICE void normalize_row(const P& p, const From* from, To* to, float* shared) {
  const auto for_each_vector = [&](const auto& visit) {
#pragma unroll 4
    for (int k = threadIdx.x % team * 8; k < P::k; k += team * 8) visit(k, load<8>(from + k));
  };
  float mean = 0, squares = 0;
  if constexpr (P::centered) {
    for_each_vector([&](int, const Vector<From, 8>& x) {
      for (int i = 0; i < 8; ++i) mean += widen(x[i]);
    });
    mean = team_sum<team>(mean, shared + linear_warps) / P::k;
  }
  for_each_vector([&](int, const Vector<From, 8>& x) {
    for (int i = 0; i < 8; ++i) squares += (widen(x[i]) - mean) * (widen(x[i]) - mean);
  });
  const float factor = rsqrtf(team_sum<team>(squares, shared) / P::k + P::epsilon());
  for_each_vector([&](int k, const Vector<From, 8>& x) {
    float y[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) y[i] = (widen(x[i]) - mean) * factor;
    if constexpr (P::has_gain) {
      const auto gains = load<8>(p.gain + k);
      for (int i = 0; i < 8; ++i) y[i] *= gains[i];
    }
    if constexpr (P::has_shift) {
      const auto shifts = load<8>(p.shift + k);
      for (int i = 0; i < 8; ++i) y[i] += shifts[i];
    }
    store(to + k, narrow<To>(y));
  });
}

/// For the kernels that do not normalise x themselves. A block takes a row.
template <typename P>
INGOT_DEVICE void normalize_rows(const P& p) {
  release_next_kernel();
  await_previous_kernel();
  const i64 start = i64(blockIdx.x) * P::k;
  normalize_row<linear_threads>(p, p.x + start, p.normalized + start, dynamic_shared<float>());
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
  constexpr int column_blocks = (P::columns + linear_warps - 1) / linear_warps, halves = P::gated ? 2 : 1;
  release_next_kernel();
  await_previous_kernel();
  const int column = blockIdx.x % column_blocks * linear_warps + warp_index();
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
        zero_point = p.zero_points[n * P::blocks + k / P::block];
      }
#pragma unroll
      for (int r = 0; r < P::rows; ++r) {
        const auto x = load<8>(p.x + i64(least(first_row + r, p.m - 1)) * P::k + k);
#pragma unroll
        for (int i = 0; i < 8; ++i) sums[r][half] += widen(x[i]) * weight_of<P>(octet, i, scale, zero_point);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < P::rows; ++r) {
    const float sum = team_sum<32>(sums[r][0], nullptr), gated_sum = P::gated ? team_sum<32>(sums[r][1], nullptr) : 0;
    const int row = first_row + r;
    if (lane_index() == 0 && row < p.m && column < P::columns) {
      finish_column(p, row, column, sum, gated_sum, widen(residual_at(p, row, column)));
    }
  }
}

/// One warp's ring of stages in shared memory. A stage is 128 bytes of each of a tile's 16 rows of weights, with their
/// scales and zero points. A gated tile has eight rows from each half.
template <typename P>
struct WeightRing {
  static constexpr int step_k = 1024 / P::bits, chunk_k = step_k / 8, row_bytes = P::k / 8 * P::bits;
  static constexpr int scales_at = 2048, zero_points_at = scales_at + 64 * P::stage_scales;
  static constexpr int tile_columns = P::gated ? 8 : 16;

  u32 start;

  /// Odd rows have their halves swapped, so that reads of two rows meet in no bank.
  static INGOT_DEVICE int chunk_at(int row, int chunk) { return row * 128 + (chunk ^ row % 2 * 4) * 16; }

  INGOT_DEVICE void fetch(const P& p, int stage, int tile, int step) const {
    const u32 to = start + stage * P::stage_bytes;
    const int lane = lane_index();
    const auto source = [&](int row) { return i64(weight_row<P>(tile * tile_columns + row % tile_columns, row >= 8)); };
#pragma unroll
    for (int row = lane / 8; row < 16; row += 4) {
      const int byte = step * 128 + lane % 8 * 16;
      cp_async(to + chunk_at(row, lane % 8), reinterpret_cast<const u8*>(p.weights) + source(row) * row_bytes + byte,
               byte < row_bytes);
    }
    if constexpr (P::is_packed) {
      constexpr int across = P::stage_scales / 4;
      const int block = step * step_k / P::block;
      for (int i = lane; i < 16 * across; i += 32) {
        const int first = block / P::stage_scales * P::stage_scales + i % across * 4;
        cp_async(to + scales_at + i * 16, p.scales + source(i / across) * P::blocks + first, true);
      }
      if (lane < 16)
        cp_async(to + zero_points_at + lane * 16, p.zero_points + source(lane) * P::blocks + block / 16 * 16, true);
    }
  }

  /// Octet `i` of a chunk of 16 bytes that starts at `k`.
  INGOT_DEVICE Fragment pairs(int stage, int row, const Fragment& chunk, int k, int i) const {
    const Octet<P> octet = bit_cast<Vector<Octet<P>, chunk_k / 8>>(chunk)[i];
    if constexpr (P::is_packed) {
      const u32 from = start + stage * P::stage_bytes, block = u32(k) / P::block + i * 8 / P::block;
      return weight_pairs<P>(octet, shared_at<float>(from + scales_at)[row * P::stage_scales + block % P::stage_scales],
                             shared_at<u8>(from + zero_points_at)[row * 16 + block % 16]);
    } else {
      return weight_pairs<P>(octet, 1, 0);
    }
  }
};

/// Eight elements of x, in the order of `weight_pairs`.
template <typename P>
INGOT_DEVICE Fragment input_pairs(const typename P::Result* x, bool exists) {
  const Fragment words = exists ? *reinterpret_cast<const Fragment*>(x) : Fragment{};
  if constexpr (P::bits != 4) return words;
  const auto lows = [&](int i) { return (words[i] & 0xffff) | words[i + 2] << 16; };
  const auto highs = [&](int i) { return words[i] >> 16 | (words[i + 2] & 0xffff0000); };
  return {{lows(0), highs(0), lows(1), highs(1)}};
}

/// Brings the block's rows of x into shared memory, normalised.
template <typename P>
INGOT_DEVICE void stage_input(const P& p, typename P::Result* staged, float* scratch) {
  constexpr int team = linear_threads / P::rows;
  const int row = threadIdx.x / team;
  const auto* from = p.x + i64(least(row, p.m - 1)) * P::k;
  auto* to = staged + row * P::x_pitch;
  if constexpr (sizeof(*from) == sizeof(*to) && !(P::normalizes && P::rows == 1)) {
#pragma unroll 8
    for (int k = threadIdx.x % team * 8; k < P::k; k += team * 8)
      store(reinterpret_cast<typename P::Input*>(to) + k, load<8>(from + k));
    from = reinterpret_cast<const typename P::Input*>(to);
  }
  if constexpr (P::normalizes) normalize_row<team>(p, from, to, scratch);
  __syncthreads();
}

/// The weights are the A of each `mma`, and the rows of x its B. `P::split` warps share a tile's K.
///
/// The ring is filled before the previous kernel has ended. Two such kernels fit on a multiprocessor, so memory stays
/// busy from one to the next.
template <typename P>
INGOT_DEVICE void mma_linear(const P& p) {
  using T = typename P::Result;
  using Ring = WeightRing<P>;
  constexpr int turns = ((P::k + Ring::step_k - 1) / Ring::step_k + P::split - 1) / P::split;
  constexpr int abreast = linear_warps / P::split, row_tiles = (P::rows + 7) / 8, chains = row_tiles <= 2 ? 2 : 1;
  constexpr int round_columns = abreast * Ring::tile_columns,
                all_rounds = (P::columns + round_columns - 1) / round_columns;
  constexpr int column_blocks = (all_rounds + P::rounds - 1) / P::rounds;
  const int warp = warp_index(), g = lane_index() / 4, t = lane_index() % 4;
  const int first_round = blockIdx.x % column_blocks * P::rounds, rounds = least(P::rounds, all_rounds - first_round);
  const int first_row = blockIdx.x / column_blocks * P::rows;

  const Ring ring = {shared_address(dynamic_shared()) + warp * P::stages * P::stage_bytes};
  float* sums =
      reinterpret_cast<float*>(dynamic_shared() + linear_warps * P::stages * P::stage_bytes);  // [warps][rows][16]
  T* staged = reinterpret_cast<T*>(sums + linear_warps * P::rows * 16);
  const auto fetch = [&](int item) {
    const int step = item % turns * P::split + warp % P::split;
    if (item < rounds * turns && step * Ring::step_k < P::k) {
      ring.fetch(p, item % P::stages, (first_round + item / turns) * abreast + warp / P::split, step);
    }
    cp_async_commit();
  };
  release_next_kernel();
  if constexpr (!P::weights_are_constant) await_previous_kernel();
  for (int item = 0; item < P::stages; ++item) fetch(item);
  if constexpr (P::stages_input && P::has_gain) {
    for (int k = threadIdx.x * 32; k < P::k; k += linear_threads * 32) prefetch(p.gain + k);
  }
  if constexpr (P::weights_are_constant) await_previous_kernel();

  // A row beyond the last repeats it, and its sums are dropped.
  const T* x[row_tiles];
#pragma unroll
  for (int i = 0; i < row_tiles; ++i) {
    if constexpr (P::stages_input) {
      x[i] = staged + least(8 * i + g, P::rows - 1) * P::x_pitch;
    } else {
      x[i] = p.x + i64(least(first_row + 8 * i + g, p.m - 1)) * P::k;
    }
  }
  const auto first_residual = [&](int round) {
    return residual_at(p, first_row + threadIdx.x / round_columns,
                       (first_round + round) * round_columns + threadIdx.x % round_columns);
  };
  T residual = first_residual(0);
  if constexpr (P::stages_input) stage_input(p, staged, sums);

  for (int round = 0; round < rounds; ++round) {
    float acc[chains][row_tiles][4] = {};
    for (int turn = 0; turn < turns; ++turn) {
      const int item = round * turns + turn, stage = item % P::stages;
      const int first_k = (turn * P::split + warp % P::split) * Ring::step_k;
      if constexpr (!P::stages_input && P::split > 1) {
        const int ahead = first_k + P::split * Ring::step_k;
        for (int k = ahead + 16 * t; k < least(ahead + Ring::step_k, P::k); k += 64) {
          for (int i = 0; i < row_tiles; ++i) prefetch(x[i] + k);
        }
      }
      cp_async_wait<P::stages - 1>();
      __syncwarp();
#pragma unroll
      for (int half = 0; half < 2 && first_k < P::k; ++half) {
        const int chunk = t + 4 * half, k = first_k + chunk * Ring::chunk_k;
        const u32 from = ring.start + stage * P::stage_bytes;
        const Fragment top = *shared_at<Fragment>(from + Ring::chunk_at(g, chunk));
        const Fragment bottom = *shared_at<Fragment>(from + Ring::chunk_at(g + 8, chunk));
#pragma unroll
        for (int octet = 0; octet < Ring::chunk_k / 8; ++octet) {
          const Fragment a = ring.pairs(stage, g, top, k, octet), b = ring.pairs(stage, g + 8, bottom, k, octet);
#pragma unroll
          for (int i = 0; i < row_tiles; ++i) {
            const Fragment input = input_pairs<P>(x[i] + k + 8 * octet, P::k % Ring::step_k == 0 || k < P::k);
            mma<T>(acc[0][i], {{a[0], b[0], a[1], b[1]}}, input[0], input[1]);
            mma<T>(acc[chains - 1][i], {{a[2], b[2], a[3], b[3]}}, input[2], input[3]);
          }
        }
      }
      __syncwarp();
      fetch(item + P::stages);
    }

    if (round > 0) __syncthreads();
#pragma unroll
    for (int i = 0; i < 4 * row_tiles; ++i) {
      const int row = i / 4 * 8 + 2 * t + i % 2;
      const float sum = acc[0][i / 4][i % 4] + (chains > 1 ? acc[chains - 1][i / 4][i % 4] : 0);
      if (row < P::rows) sums[(warp * P::rows + row) * 16 + i % 4 / 2 * 8 + g] = sum;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < P::rows * round_columns; i += linear_threads) {
      const int row = i / round_columns, column = (first_round + round) * round_columns + i % round_columns;
      if (first_row + row >= p.m || column >= P::columns) continue;
      const float* parts =
          sums + (i % round_columns / Ring::tile_columns * P::split * P::rows + row) * 16 + i % Ring::tile_columns;
      float sum = 0, gated_sum = 0;
#pragma unroll
      for (int part = 0; part < P::split; ++part) {
        sum += parts[part * P::rows * 16];
        if constexpr (P::gated) gated_sum += parts[part * P::rows * 16 + 8];
      }
      if (i >= linear_threads) residual = residual_at(p, first_row + row, column);
      finish_column(p, first_row + row, column, sum, gated_sum, widen(residual));
    }
    if (round + 1 < rounds) residual = first_residual(round + 1);
  }
}
