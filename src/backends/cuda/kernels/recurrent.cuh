#pragma once

#include "fast_math.cuh"

// Recurrent layers; see `op::Recurrent`. `P` is the problem that tensor_core/recurrent.cpp writes.

enum class Cell { tanh, relu, gru, lstm };

/// One hidden unit of one sequence.
template <typename P>
struct RecurrentUnit {
  using Gates = Vector<typename P::Input, P::gates == 3 ? 4 : P::gates>;

  const P* p;
  int row, direction, unit;
  float hidden = 0, memory = 0;
  int length = 0;

  INGOT_DEVICE bool exists() const { return row < p->batch && unit < p->units; }
  INGOT_DEVICE int time_of(int trip) const {
    return P::reverses_last && direction == p->directions - 1 ? p->steps - 1 - trip : trip;
  }
  INGOT_DEVICE i64 sequence_at(int time) const { return (i64(time) * p->batch + row) * p->directions + direction; }
  /// In the states or in the result.
  INGOT_DEVICE i64 offset_at(int time) const { return sequence_at(time) * p->units + unit; }

  INGOT_DEVICE void read_state(const float* states) {
    if (!exists()) return;
    length = int(p->lengths[row]);
    hidden = states[offset_at(0)];
    if constexpr (P::cell == Cell::lstm) memory = states[offset_at(1)];
  }

  INGOT_DEVICE void write_final_state() const {
    if (!exists()) return;
    p->out[offset_at(p->steps)] = hidden;
    if constexpr (P::cell == Cell::lstm) p->out[offset_at(p->steps + 1)] = memory;
  }

  INGOT_DEVICE Gates read_gates(int trip) const {
    Gates x = {};
    if (!exists() || trip >= p->steps) return x;
    const auto* first = p->x + sequence_at(time_of(trip)) * P::gates * p->units + unit;
#pragma unroll
    for (int gate = 0; gate < P::gates; ++gate) x[gate] = first[gate * p->units];
    return x;
  }

  INGOT_DEVICE float bias(int gate) const {
    return unit < p->units ? p->bias[(direction * P::gates + gate) * p->units + unit] : 0;
  }

  static INGOT_DEVICE float sigmoid(float x) {
    return sizeof(typename P::Weight) == 2 ? fast_sigmoid(x) : 1 / (1 + expf(-x));
  }
  /// The fast form is accurate only in absolute terms, so small arguments take a series.
  static INGOT_DEVICE float squash(float x) {
    if constexpr (sizeof(typename P::Weight) != 2) return tanhf(x);
    return fabsf(x) < 0.05F ? x - x * x * x * (1.0F / 3) : 2 * fast_sigmoid(2 * x) - 1;
  }

  /// `recurred` is the hidden state's share of the gates, bias included.
  INGOT_DEVICE void advance(int trip, const Gates& x, const float (&recurred)[P::gates]) {
    const auto sum = [&](int gate) { return widen(x[gate]) + recurred[gate]; };
    float next, next_memory = 0;
    if constexpr (P::cell == Cell::lstm) {
      next_memory = sigmoid(sum(2)) * memory + sigmoid(sum(0)) * squash(sum(3));
      next = sigmoid(sum(1)) * squash(next_memory);
    } else if constexpr (P::cell == Cell::gru) {
      const float update = sigmoid(sum(0));
      next = (1 - update) * squash(widen(x[2]) + sigmoid(sum(1)) * recurred[2]) + update * hidden;
    } else {
      next = P::cell == Cell::relu ? at_least(sum(0), 0) : squash(sum(0));
    }
    const bool is_live = time_of(trip) < length;
    hidden = is_live ? next : hidden;
    memory = is_live ? next_memory : memory;
  }

  INGOT_DEVICE void write_result(int trip) const {
    if (exists()) p->out[offset_at(time_of(trip))] = time_of(trip) < length ? hidden : 0;
  }
};

/// For any layer on any GPU: one launch a time step. A warp takes a unit, for `P::rows` sequences. The hidden state
/// alternates between the two halves of `p.scratch`.
template <typename P>
INGOT_DEVICE void recurrent_step(const P& p) {
  release_next_kernel();
  const int lane = threadIdx.x % 32, unit_tiles = udiv(p.units + 3, 4), line = udiv(blockIdx.x, unit_tiles);
  const int first_row = udiv(line, p.directions) * P::rows;
  const int direction = umod(line, p.directions), unit = umod(blockIdx.x, unit_tiles) * 4 + threadIdx.x / 32;
  await_previous_kernel();
  if (unit >= p.units) return;

  RecurrentUnit<P> own = {&p, lane < P::rows ? first_row + lane : p.batch, direction, unit};
  const i64 state_size = i64(p.batch) * p.directions * p.units;
  own.read_state(p.trip == 0 ? p.start : p.out + p.steps * state_size);
  const auto x = own.read_gates(p.trip);

  const float* hidden = p.trip == 0 ? p.start : p.scratch + p.trip % 2 * state_size;
  float sums[P::rows][P::gates] = {};
#pragma unroll 2
  for (int k = lane * P::vector; k < p.units; k += 32 * P::vector) {
    Vector<typename P::Weight, P::vector> weights[P::gates];
#pragma unroll
    for (int gate = 0; gate < P::gates; ++gate) {
      weights[gate] = load<P::vector>(p.weights + (i64(direction * P::gates + gate) * p.units + unit) * p.units + k);
    }
#pragma unroll
    for (int row = 0; row < P::rows; ++row) {
      const i64 sequence = i64(least(first_row + row, p.batch - 1)) * p.directions + direction;
      const Vector<float, P::vector> h = load<P::vector>(hidden + sequence * p.units + k);
#pragma unroll
      for (int i = 0; i < P::gates * P::vector; ++i) {
        sums[row][i / P::vector] += widen(weights[i / P::vector][i % P::vector]) * h[i % P::vector];
      }
    }
  }

  float recurred[P::gates] = {};
#pragma unroll
  for (int i = 0; i < P::rows * P::gates; ++i) {
    float sum = sums[i / P::gates][i % P::gates];
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2) sum += shuffle_xor(sum, mask);
    if (lane == i / P::gates) recurred[i % P::gates] = sum + own.bias(i % P::gates);
  }
  if (p.trip < p.steps) {
    own.advance(p.trip, x, recurred);
    own.write_result(p.trip);
  }
  if (own.exists()) p.scratch[(p.trip + 1) % 2 * state_size + own.offset_at(0)] = own.hidden;
  own.write_final_state();
}
