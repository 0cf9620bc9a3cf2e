#pragma once

#include "attention_bias.cuh"

// One warp's share of attention on tensor cores. `P` is the problem that tensor_core/attention.cpp writes.

/// Rows of Q, K and V in shared memory are padded with zeros to a multiple of 16 elements, and by 16 more bytes to
/// avoid bank conflicts.
template <typename P>
struct HeadLayout {
  static constexpr int head_dim = (P::head_dim + 15) / 16 * 16;
  static constexpr int v_head_dim = (P::v_head_dim + 15) / 16 * 16;
  static constexpr int pitch = (head_dim > v_head_dim ? head_dim : v_head_dim) * sizeof(typename P::Element) + 16;
  static constexpr int k_steps = head_dim * sizeof(typename P::Element) / 32;  ///< Of `mma`, in Q K^T.
};

/// The bias times log2(e), for `exp2`. The lowest float must stay finite: a row that is all masked with it gets a
/// uniform softmax, not zeros.
template <typename Bias>
INGOT_DEVICE float bias_exponent(Bias bias) {
  const float value = widen(bias);
  if constexpr (is_same<Bias, f16>) return value * log2_e;
  return value == minus_infinity() ? value : at_least(value, -2.3e38F) * log2_e;
}

/// The argument of `exp2` for a raw score. `bias` comes from `bias_exponent`; at or below the mask limit it replaces
/// the score.
template <typename P>
INGOT_DEVICE float biased_exponent(float score, float bias) {
  if constexpr (P::has_mask) score = bias <= bias_exponent(P::mask_limit()) ? 0 : score;
  return score * (P::scale() * log2_e) + bias;
}

/// Applies scale, bias and masks to a warp's scores Q K^T, for `blocks` of eight keys, giving arguments for `exp2`. The
/// constructor issues the loads of a bias that is stored, or is the same for all queries, so that they overlap the
/// MMAs.
template <typename P, int blocks, bool may_overhang>
struct ScoreMask {
  using Scores = float[P::row_blocks][blocks][4];

  const P& p;
  const int batch, head, first_row, first_key;
  const bool is_biased;
  const int row = first_row + lane_index() / 4,
            key = first_key + lane_index() % 4 * 2;  ///< Of this lane's first score.
  Vector<typename P::Bias, 2> held[P::row_blocks * 2][blocks];

  INGOT_DEVICE ScoreMask(const P& p, int batch, int head, int first_row, int first_key, bool is_biased)
      : p(p), batch(batch), head(head), first_row(first_row), first_key(first_key), is_biased(is_biased) {
    if constexpr (P::holds_bias) for_each_bias([&](int i, int n, const auto& bias) { held[i][n] = bias; });
  }

  INGOT_DEVICE bool overhangs() const { return may_overhang && first_key + blocks * 8 > p.keys; }

  /// Visits each of this lane's rows in each block of keys.
  template <typename Visit>
  static INGOT_DEVICE void for_each_pair(Visit visit) {
    EACH(i, P::row_blocks * 2) EACH(n, blocks) visit(i, n);
  }

  static INGOT_DEVICE float& score_of(Scores& scores, int i, int n, int j) { return scores[i / 2][n][i % 2 * 2 + j]; }

  template <typename Visit>
  INGOT_DEVICE void for_each_bias(Visit visit) const {
    if constexpr (P::generates_bias && blocks % 8 == 0 && P::tile_keys % 64 == 0) {
      if (!overhangs()) {
        return for_each_pair([&](int i, int n) {
          visit(i, n,
                p.bias_pair_at(umod(batch, p.bias_period), head, least(row + i * 8, p.queries - 1),
                               udiv(first_key, 64) + n / 8, n % 8, lane_index() % 4));
        });
      }
    }
    for_each_pair(
        [&](int i, int n) { visit(i, n, load_bias_pair<may_overhang>(p, batch, head, row + i * 8, key + n * 8)); });
  }

  /// Returns the factor that is still to be applied: without a bias, the scale is folded into the FMA before `exp2`.
  INGOT_DEVICE float apply(Scores& scores) const {
    const bool scales_late = !is_biased && P::scale() > 0;
    if (is_biased) {
      const auto add = [&](int i, int n, const auto& bias) {
        EACH(j, 2) score_of(scores, i, n, j) = biased_exponent<P>(score_of(scores, i, n, j), bias_exponent(bias[j]));
      };
      if constexpr (P::holds_bias) {
        for_each_pair([&](int i, int n) { add(i, n, held[i][n]); });
      } else if constexpr (P::has_bias) {
        for_each_bias(add);
      }
    } else if (!scales_late) {
      for_each_pair([&](int i, int n) { EACH(j, 2) score_of(scores, i, n, j) *= P::scale() * log2_e; });
    }
    if (overhangs() || (P::causal && first_key + blocks * 8 - 1 > first_row)) {
      for_each_pair([&](int i, int n) {
        EACH(j, 2) {
          const int column = key + n * 8 + j;
          const bool is_hidden = (may_overhang && column >= p.keys) || (P::causal && column > row + i * 8);
          if (is_hidden) score_of(scores, i, n, j) = minus_infinity();
        }
      });
    }
    return scales_late ? P::scale() * log2_e : 1.0F;
  }
};

/// The online softmax and output accumulators of `P::row_blocks` x 16 queries. Keys come in `blocks` of eight.
template <typename P>
struct OnlineSoftmax {
  using T = typename P::Element;
  using Layout = HeadLayout<P>;
  static constexpr int row_blocks = P::row_blocks;

  Fragment queries[row_blocks][Layout::k_steps];
  float acc[row_blocks][Layout::v_head_dim / 8][4] = {};
  float row_max[row_blocks][2];       ///< So far, for this lane's upper and lower row.
  float row_sum[row_blocks][2] = {};  ///< Of this lane's probabilities only.

  INGOT_DEVICE OnlineSoftmax() {
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) row_max[m][0] = row_max[m][1] = minus_infinity();
  }

  INGOT_DEVICE void load_queries(u32 tile) {
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) {
#pragma unroll
      for (int d = 0; d < Layout::k_steps; ++d) {
        queries[m][d] = load_a_fragment(tile + m * 16 * Layout::pitch + d * 32, Layout::pitch);
      }
    }
  }

  /// Adds Q K^T to `scores`.
  template <int blocks>
  INGOT_DEVICE void score(u32 keys, float (&scores)[row_blocks][blocks][4]) const {
#pragma unroll
    for (int d = 0; d < Layout::k_steps; ++d) {
#pragma unroll
      for (int n = 0; n < blocks; n += 2) {
        const Fragment k = load_b_k_major(keys + n * 8 * Layout::pitch + d * 32, Layout::pitch);
#pragma unroll
        for (int m = 0; m < row_blocks; ++m) {
          mma<T>(scores[m][n], queries[m][d], k[0], k[1]);
          if (n + 1 < blocks) mma<T>(scores[m][n + 1], queries[m][d], k[2], k[3]);
        }
      }
    }
  }

  /// Adds P V to the accumulators, where P is exp2(scores * factor - row max). `factor` is positive.
  template <int blocks>
  INGOT_DEVICE void accumulate(float (&scores)[row_blocks][blocks][4], float factor, u32 values, bool is_first) {
#pragma unroll
    for (int m = 0; m < row_blocks; ++m) {
      to_probabilities(scores[m], factor, m, 0, is_first);
      to_probabilities(scores[m], factor, m, 1, is_first);
    }
    if constexpr (is_half<T>) {
      add_values(scores, values);
    } else {
      add_float_values(scores, values);
    }
  }

  /// For TF32, which `ldmatrix` cannot transpose. An accumulator fragment serves as A if a lane's two keys count as
  /// elements l % 4 and l % 4 + 4 of K.
  template <int blocks>
  INGOT_DEVICE void add_float_values(const float (&probabilities)[row_blocks][blocks][4], u32 values) {
    constexpr int pitch = Layout::pitch / 4;
    const u32* mine = shared_at<u32>(values) + lane_index() % 4 * 2 * pitch + lane_index() / 4;
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
#pragma unroll
      for (int e = 0; e < P::v_head_dim / 8; ++e) {
        const u32* pair = mine + n * 8 * pitch + e * 8;
#pragma unroll
        for (int m = 0; m < row_blocks; ++m) {
          const float* a = probabilities[m][n];
          mma<T>(acc[m][e], bit_cast<Fragment>(Vector<float, 4>{a[0], a[2], a[1], a[3]}), pair[0], pair[pitch]);
        }
      }
    }
  }

  template <int blocks>
  INGOT_DEVICE void add_values(const float (&scores)[row_blocks][blocks][4], u32 values) {
#pragma unroll
    for (int n = 0; n < blocks; n += 2) {
      Fragment probabilities[row_blocks];
#pragma unroll
      for (int m = 0; m < row_blocks; ++m) probabilities[m] = packed(scores[m], n);
#pragma unroll
      for (int e = 0; e < P::v_head_dim / 8; e += 2) {
        const Fragment v = load_b_n_major(values + n * 8 * Layout::pitch + e * 16, Layout::pitch);
#pragma unroll
        for (int m = 0; m < row_blocks; ++m) {
          mma<T>(acc[m][e], probabilities[m], v[0], v[1]);
          if (e + 1 < P::v_head_dim / 8) mma<T>(acc[m][e + 1], probabilities[m], v[2], v[3]);
        }
      }
    }
  }

  INGOT_DEVICE float reduced_row_sum(int m, int half) const {
    const float pair = row_sum[m][half] + shuffle_xor(row_sum[m][half], 1);
    return pair + shuffle_xor(pair, 2);
  }

  /// Writes the first `valid_rows` results, by way of `staging`: as many rows of shared memory that this warp owns.
  INGOT_DEVICE void store_rows(u8* staging, T* out, i64 stride, int valid_rows) const {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < row_blocks * 2; ++i) {
      const int m = i / 2, half = i % 2;
      const float sum = reduced_row_sum(m, half);
      const float scale = sum == 0 ? 0 : fast_reciprocal(sum);
      T* row = reinterpret_cast<T*>(staging + (i * 8 + lane / 4) * Layout::pitch);
#pragma unroll
      for (int e = 0; e < P::v_head_dim / 8; ++e) {
        const float pair[2] = {acc[m][e][half * 2] * scale, acc[m][e][half * 2 + 1] * scale};
        store(row + e * 8 + lane % 4 * 2, narrow<T>(pair));
      }
    }
    __syncwarp();
    constexpr int across = P::v_head_dim / 8;
#pragma unroll
    for (int first = 0; first < row_blocks * 16 * across; first += 32) {
      const int row = (first + lane) / across, column = (first + lane) % across * 8;
      if (row >= least(valid_rows, row_blocks * 16)) break;
      store(out + row * stride + column, load<8>(reinterpret_cast<const T*>(staging + row * Layout::pitch) + column));
    }
  }

  /// Blocks `n` and `n + 1` as an A fragment.
  template <int blocks>
  static INGOT_DEVICE Fragment packed(const float (&probabilities)[blocks][4], int n) {
    Fragment fragment = {};
#pragma unroll
    for (int i = 0; i < (n + 1 < blocks ? 4 : 2); ++i) {
      fragment[i] = pack<T>(probabilities[n + i / 2][i % 2 * 2], probabilities[n + i / 2][i % 2 * 2 + 1]);
    }
    return fragment;
  }

  template <int blocks>
  INGOT_DEVICE void to_probabilities(float (&scores)[blocks][4], float factor, int m, int half, bool is_first) {
    const float by = exponentiate(scores, factor, m, half, is_first);
    if (!is_first) rescale(m, half, by);
  }

  INGOT_DEVICE void rescale(int m, int half, float by) {
    EACH(e, P::v_head_dim / 8) EACH(j, 2) acc[m][e][half * 2 + j] *= by;
  }

  /// Turns a row's scores into probabilities. Returns what its accumulators must be rescaled by.
  template <int blocks>
  INGOT_DEVICE float exponentiate(float (&scores)[blocks][4], float factor, int m, int half, bool is_first = false) {
    float max_score = fmaxf(scores[0][half * 2], scores[0][half * 2 + 1]);
#pragma unroll
    for (int n = 1; n < blocks; ++n) max_score = fmaxf(max_score, fmaxf(scores[n][half * 2], scores[n][half * 2 + 1]));
    max_score = fmaxf(max_score, shuffle_xor(max_score, 1));
    max_score = fmaxf(row_max[m][half], fmaxf(max_score, shuffle_xor(max_score, 2)) * factor);
    const float shift = max_score == minus_infinity() ? 0 : max_score;

    const float by = is_first ? 0 : fast_exp2(row_max[m][half] - shift);
    if (!is_first) row_sum[m][half] *= by;
    row_max[m][half] = max_score;
#pragma unroll
    for (int n = 0; n < blocks; ++n) {
      float* pair = &scores[n][half * 2];
      pair[0] = fast_exp2(pair[0] * factor - shift);
      pair[1] = fast_exp2(pair[1] * factor - shift);
      row_sum[m][half] += pair[0] + pair[1];
    }
    return by;
  }
};
