#pragma once

#include "warp_ops.cuh"

// The instructions of sm_90 that move data and order threads: barriers in memory, clusters, and the copy engine (TMA).

/// Where the copy engine and `wgmma` keep a byte of a tile whose rows have `span` bytes: 32, 64 or 128.
template <int span>
INGOT_DEVICE u32 swizzled(u32 address) {
  return address ^ (address >> 3 & (span - 16));
}

/// A map's innermost axis counts pairs of bytes, whatever the elements are.
template <typename T>
INGOT_DEVICE int pairs_in(int elements) {
  return sizeof(T) == 1 ? elements >> 1 : elements * int(sizeof(T) / 2);
}

#ifdef INGOT_HOST
#include "hopper_twins.h"
#else

// A barrier's phase ends when all its arrivals, and all the bytes that they announced, have come.

INGOT_DEVICE void init_barrier(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Between initialising barriers and the synchronisation after which others use them.
INGOT_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;\n fence.proxy.async.shared::cta;" ::: "memory");
}

INGOT_DEVICE void arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

INGOT_DEVICE void arrive_expecting(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// Waits for the end of the phase with this parity. A new barrier acts as if phase 1 had just ended.
INGOT_DEVICE void await_phase(u32 barrier, int parity) {
  asm volatile(
      "{\n .reg .pred ended;\n retry:\n mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
      " @!ended bra retry;\n}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// Hardware barriers, for some of a block's warps. `threads` counts those that arrive and those that wait.
INGOT_DEVICE void sync_warps(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

INGOT_DEVICE void signal_warps(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Orders no memory but what `publish_barriers` published, which makes it cheap.
INGOT_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;\n barrier.cluster.wait;" ::: "memory");
}

/// The same place in another block of the cluster.
INGOT_DEVICE u32 in_block(u32 address, int rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

INGOT_DEVICE void arrive_in_block(u32 barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(barrier, rank)) : "memory");
}

/// Writes to a block of the cluster, and counts the bytes on its barrier.
INGOT_DEVICE void send_to_block(u32 to, const Vector<float, 4>& values, u32 barrier, int rank) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                   in_block(to, rank)),
               "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(in_block(barrier, rank))
               : "memory");
}

// One thread starts a copy of a whole box. Loads count their bytes, zeros included, on a barrier.

INGOT_DEVICE void prefetch_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

INGOT_DEVICE void load_box(u32 to, const TensorMap* map, u32 barrier, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];" ::
          "r"(to),
      "l"(map), "r"(barrier), "r"(x), "r"(y), "r"(z)
      : "memory");
}

/// To the same place, and the same barrier, in the first `blocks` of the cluster.
INGOT_DEVICE void broadcast_box(u32 to, const TensorMap* map, u32 barrier, int x, int y, int z, int blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(to),
      "l"(map), "r"(barrier), "r"(x), "r"(y), "r"(z), "h"(u16((1 << blocks) - 1))
      : "memory");
}

/// One tap of consecutive windows, the first of which has its corner at (x, y), through a map in im2col mode.
INGOT_DEVICE void load_tap(u32 to, const TensorMap* map, u32 barrier, int channel, int x, int y, int image, int tap_x,
                           int tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(map), "r"(barrier), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(u16(tap_x)), "h"(u16(tap_y))
      : "memory");
}

/// Into the second-level cache.
INGOT_DEVICE void prefetch_box(const TensorMap* map, int x, int y, int z) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(map), "r"(x), "r"(y), "r"(z)
               : "memory");
}

/// Skips what lies outside the tensor.
INGOT_DEVICE void store_box(const TensorMap* map, u32 from, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];\n"
      " cp.async.bulk.commit_group;" ::"l"(map),
      "r"(from), "r"(x), "r"(y), "r"(z)
      : "memory");
}

/// Waits until all but the latest `pending` of this thread's stores have read their boxes.
template <int pending>
INGOT_DEVICE void await_box_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

/// Between a thread's writes to shared memory and the synchronisation after which the copy engine reads them.
INGOT_DEVICE void publish_to_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// The inverse of `load_fragment`.
INGOT_DEVICE void store_fragment(u32 row, const Fragment& f) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(f[0]), "r"(f[1]),
               "r"(f[2]), "r"(f[3])
               : "memory");
}

/// True in one lane of a warp whose lanes all call it, and always the same one.
INGOT_DEVICE bool is_elected() {
  u32 elected;
  asm volatile("{\n .reg .pred p;\n elect.sync _|p, 0xffffffff;\n selp.u32 %0, 1, 0, p;\n}" : "=r"(elected));
  return elected != 0;
}

// Whole warpgroups trade registers: one waits in `raise_registers` until others have given up enough.

template <int count>
INGOT_DEVICE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count>
INGOT_DEVICE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

#endif
