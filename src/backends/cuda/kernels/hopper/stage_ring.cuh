#pragma once

#include "hopper_ops.cuh"

/// A thread's place in a ring of stages that TMA fills. Each has a full and an empty mbarrier.
template <int stages>
struct StageRing {
  static constexpr int barrier_bytes = stages * 16;

  u32 barriers;
  int stage = 0, parity = 0;

  INGOT_DEVICE u32 full() const { return barriers + stage * 16; }
  INGOT_DEVICE u32 empty() const { return full() + 8; }

  /// Called by the first warp. So many warps read each stage.
  INGOT_DEVICE void set_up(int consumer_warps) const {
    for (int index = threadIdx.x; index < 2 * stages; index += 32) {
      mbarrier_init(barriers + index * 8, index % 2 == 1 ? consumer_warps : 1);
    }
  }
  INGOT_DEVICE void advance() {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }
  INGOT_DEVICE void skip(int count) {
    parity ^= udiv(stage + count, stages) & 1;
    stage = umod(stage + count, stages);
  }

  /// The producer's part, before it loads `bytes` into the stage.
  INGOT_DEVICE void acquire(int bytes) const {
    mbarrier_wait(empty(), parity ^ 1);
    mbarrier_arrive_expect_tx(full(), bytes);
  }
  /// A consumer warp's parts, before and after it reads the stage.
  INGOT_DEVICE void await() const { mbarrier_wait(full(), parity); }
  INGOT_DEVICE void release() {
    if (lane_index() == 0) mbarrier_arrive(empty());
    advance();
  }
};
