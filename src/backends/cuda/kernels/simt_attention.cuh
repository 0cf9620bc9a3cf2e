#pragma once

#include "attention_bias.cuh"

// Attention without tensor cores, for any type, strides and head dimension. A block of 128 threads computes 32 queries
// by 64 columns of the result, 64 keys at a time; each thread holds 4 x 4 of the scores and of the accumulators.

/// Copies a tile to shared memory as floats, with zeros outside the valid part.
template <int rows, int columns, typename T>
INGOT_DEVICE void stage_floats(float* to, int row_step, int column_step, const T* from, i64 stride, int valid_rows,
                               int valid_columns) {
#pragma unroll 8
  for (int i = threadIdx.x; i < rows * columns; i += 128) {
    const int row = i / columns, column = i % columns;
    const bool is_valid = row < valid_rows && column < valid_columns;
    to[row * row_step + column * column_step] = is_valid ? widen(from[row * stride + column]) : 0;
  }
}

template <int count>
INGOT_DEVICE void add_outer_products(float (&acc)[4][4], const float* left, int left_pitch, const float* right,
                                     int right_pitch) {
#pragma unroll 8
  for (int k = 0; k < count; ++k) {
    const Vector<float, 4> a = load<4>(left + k * left_pitch), b = load<4>(right + k * right_pitch);
#pragma unroll
    for (int i = 0; i < 16; ++i) acc[i / 4][i % 4] += a[i / 4] * b[i % 4];
  }
}

template <typename P>
INGOT_DEVICE void simt_attention(const P& p) {
  constexpr int left_pitch = 36, right_pitch = 68;
  float* left = dynamic_shared<float>();  // Queries, then probabilities: up to 64 x 32, transposed.
  float* right = left + 64 * left_pitch;  // Keys, transposed, then values: up to 64 x 64.

  const int column_tiles = udiv(p.v_columns + 63, 64), row_tiles = udiv(p.queries + 31, 32);
  const int first_column = umod(blockIdx.x, column_tiles) * 64;
  const int first_row = umod(udiv(blockIdx.x, column_tiles), row_tiles) * 32;
  const int sequence = udiv(blockIdx.x, column_tiles * row_tiles);
  const int head = umod(sequence, p.heads), batch = udiv(sequence, p.heads), kv_head = udiv(head, p.gqa_group_size);
  const int y = threadIdx.x / 16 * 4, x = threadIdx.x % 16 * 4;
  const auto* q = p.q + batch * p.q_batch + head * p.q_head + first_row * p.q_row;
  const auto* k = p.k + batch * p.k_batch + kv_head * p.k_head;
  const auto* v = p.v + batch * p.v_batch + kv_head * p.v_head + first_column;

  release_next_kernel();
  await_previous_kernel();
  float acc[4][4] = {}, row_sum[4] = {};
  float row_max[4] = {minus_infinity(), minus_infinity(), minus_infinity(), minus_infinity()};
  const int keys = P::causal ? least(p.keys, first_row + 32) : p.keys;
  for (int first_key = 0; first_key < keys; first_key += 64) {
    float scores[4][4] = {};
    for (int d = 0; d < p.head_dim; d += 32) {
      stage_floats<32, 32>(left, 1, left_pitch, q + d, p.q_row, p.queries - first_row, p.head_dim - d);
      stage_floats<64, 32>(right, 1, right_pitch, k + first_key * p.k_row + d, p.k_row, keys - first_key,
                           p.head_dim - d);
      __syncthreads();
      add_outer_products<32>(scores, left + y, left_pitch, right + x, right_pitch);
      __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = first_row + y + i;
      float max_score = row_max[i];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const int key = first_key + x + j;
        const bool is_seen = row < p.queries && key < keys && (!P::causal || key <= row);
        scores[i][j] = is_seen ? scores[i][j] * P::scale() : minus_infinity();
        if constexpr (P::has_bias) {
          const float bias = is_seen ? widen(load_bias(p, batch, head, row, key)) : 0;
          scores[i][j] = P::has_mask && bias <= P::mask_limit() ? bias : scores[i][j] + bias;
        }
        max_score = fmaxf(max_score, scores[i][j]);
      }
#pragma unroll
      for (int mask = 1; mask < 16; mask *= 2) max_score = fmaxf(max_score, shuffle_xor(max_score, mask));
      const float shift = max_score == minus_infinity() ? 0 : max_score, rescale = expf(row_max[i] - shift);
      row_max[i] = max_score;
      row_sum[i] *= rescale;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const float probability = expf(scores[i][j] - shift);
        left[(x + j) * left_pitch + y + i] = probability;
        row_sum[i] += probability;
        acc[i][j] *= rescale;
      }
    }
    stage_floats<64, 64>(right, right_pitch, 1, v + first_key * p.v_row, p.v_row, keys - first_key,
                         p.v_columns - first_column);
    __syncthreads();
    add_outer_products<64>(acc, left + y, left_pitch, right + x, right_pitch);
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) {
#pragma unroll
    for (int mask = 1; mask < 16; mask *= 2) row_sum[i] += shuffle_xor(row_sum[i], mask);
    const int row = first_row + y + i;
    auto* out = p.out + batch * p.out_batch + head * p.out_head + row * p.out_row + first_column + x;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (row >= p.queries || first_column + x + j >= p.v_columns) break;
      out[j] = narrow<typename P::Element>(row_sum[i] == 0 ? 0 : acc[i][j] / row_sum[i]);
    }
  }
}
