#pragma once

#include "hopper_ops.cuh"
#include "recurrent.cuh"

// A whole recurrent layer in one launch, for 16-bit weights that fit in a cluster's registers. A cluster takes eight
// sequences of one direction. Each warp holds the weights of eight units as `mma` fragments, so that a lane ends up
// with every gate of one unit, for two sequences. After each step it sends its hidden states to all of the cluster's
// blocks.

template <typename P>
struct RecurrentCluster {
  using T = typename P::Weight;
  using Unit = RecurrentUnit<P>;
  static constexpr int gate_pairs = (P::gates + 1) / 2, k_blocks = (P::units + 31) / 32 * 2;
  /// Shared memory holds two hidden states, as 16 bytes a unit, and then an mbarrier for each.
  static constexpr int sent_bytes = P::cluster * P::warps * 8 * 16;
  static constexpr int state_bytes = sent_bytes > k_blocks * 256 ? sent_bytes : k_blocks * 256;

  const P& p;
  const int lane = lane_index(), line = blockIdx.x / P::cluster;
  const int direction = umod(line, p.directions), first_row = udiv(line, p.directions) * 8 + lane % 4 * 2;
  const int unit = (blockIdx.x % P::cluster * P::warps + threadIdx.x / 32) * 8 + lane / 4;
  const u32 states = shared_address(dynamic_shared());
  Unit own[2] = {{&p, first_row, direction, unit}, {&p, first_row + 1, direction, unit}};
  Fragment weights[gate_pairs][k_blocks];
  float bias[gate_pairs * 2];

  INGOT_DEVICE u32 barrier_of(int trip) const { return states + 2 * state_bytes + trip % 2 * 8; }

  INGOT_DEVICE u32 weight_pair(int gate, int k) const {
    Vector<T, 2> pair = {};
    if (gate >= P::gates || unit >= P::units || k >= P::units) return 0;
    const T* first = p.weights + ((direction * P::gates + gate) * P::units + unit) * P::units + k;
    if constexpr (P::units % 2 == 0) return *reinterpret_cast<const u32*>(first);
    pair[0] = first[0];
    if (k + 1 < P::units) pair[1] = first[1];
    return bit_cast<u32>(pair);
  }

  INGOT_DEVICE void load_weights() {
#pragma unroll
    for (int gate = 0; gate < gate_pairs * 2; ++gate) {
      bias[gate] = gate < P::gates ? own[0].bias(gate) : 0;
#pragma unroll
      for (int half = 0; half < k_blocks * 2; ++half) {
        weights[gate / 2][half / 2][half % 2 * 2 + gate % 2] = weight_pair(gate, half * 8 + lane % 4 * 2);
      }
    }
  }

  /// Sends the hidden states that `trip` multiplies.
  INGOT_DEVICE void broadcast(int trip) const {
    const float pair = bit_cast<float>(pack<T>(own[0].hidden, own[1].hidden));
    Vector<float, 4> sequences;
#pragma unroll
    for (int i = 0; i < 4; ++i) sequences[i] = shuffle(pair, lane / 4 * 4 + i);
#pragma unroll
    for (int first = 0; first < P::cluster; first += 4) {
      if (first + lane % 4 >= P::cluster) continue;
      store_async_remote(states + trip % 2 * state_bytes + unit * 16, sequences, barrier_of(trip), first + lane % 4);
    }
    if (threadIdx.x == 0) mbarrier_arrive_expect_tx(barrier_of(trip), sent_bytes);
  }

  INGOT_DEVICE void step(int trip, const typename Unit::Gates (&x)[2]) {
    // Even and odd blocks have their own accumulators, which halves the chain of dependent instructions.
    float acc[gate_pairs][2][4] = {};
    mbarrier_wait(barrier_of(trip), trip / 2 % 2);
#pragma unroll
    for (int k = 0; k < k_blocks; k += 2) {
      const Fragment hidden = ldmatrix<true>(states + trip % 2 * state_bytes + (k * 16 + lane) * 16);
#pragma unroll
      for (int m = 0; m < gate_pairs; ++m) {
        mma<T>(acc[m][0], weights[m][k], hidden[0], hidden[1]);
        mma<T>(acc[m][1], weights[m][k + 1], hidden[2], hidden[3]);
      }
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float recurred[P::gates];
#pragma unroll
      for (int gate = 0; gate < P::gates; ++gate) {
        recurred[gate] = acc[gate / 2][0][gate % 2 * 2 + i] + acc[gate / 2][1][gate % 2 * 2 + i] + bias[gate];
      }
      own[i].advance(trip, x[i], recurred);
    }
  }

  INGOT_DEVICE void run() {
    release_next_kernel();
    // No block writes the units that only pad K.
    for (int at = sent_bytes + threadIdx.x * 4; at < state_bytes; at += blockDim.x * 4) {
      *shared_at<u32>(states + at) = *shared_at<u32>(states + state_bytes + at) = 0;
    }
    if (threadIdx.x < 2) mbarrier_init(barrier_of(threadIdx.x), 1);
    fence_mbarrier_init();
    if constexpr (!P::weights_are_constant) await_previous_kernel();
    load_weights();
    __syncthreads();
    cluster_sync();
    if constexpr (P::weights_are_constant) await_previous_kernel();

    own[0].read_state(p.start);
    own[1].read_state(p.start);
    typename Unit::Gates x[2] = {own[0].read_gates(0), own[1].read_gates(0)};
    if (p.steps > 0) broadcast(0);
#pragma unroll 1
    for (int trip = 0; trip < p.steps; ++trip) {
      const typename Unit::Gates next[2] = {own[0].read_gates(trip + 1), own[1].read_gates(trip + 1)};
      step(trip, x);
      if (trip + 1 < p.steps) broadcast(trip + 1);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        own[i].write_result(trip);
        x[i] = next[i];
      }
    }
    own[0].write_final_state();
    own[1].write_final_state();
  }
};

template <typename P>
INGOT_DEVICE void recurrent_cluster(const P& p) {
  RecurrentCluster<P>{p}.run();
}
