#pragma once

#include "warp_ops.cuh"

// sm_90's instructions for data movement and synchronisation: mbarriers, clusters and TMA.

/// Applies the shared-memory swizzle of TMA and `wgmma`, for a tile whose rows have `swizzle_bytes`: 32, 64 or 128.
template <int swizzle_bytes>
INGOT_DEVICE u32 swizzled(u32 address) {
  return address ^ (address >> 3 & (swizzle_bytes - 16));
}

/// Every tensor map is encoded as UINT16, so its innermost coordinate counts 2-byte units.
template <typename T>
INGOT_DEVICE int u16_units(int elements) {
  return sizeof(T) == 1 ? elements >> 1 : elements * int(sizeof(T) / 2);
}

#ifdef INGOT_HOST
#include "hopper_emulation.h"
#else

// An mbarrier's phase completes once all its arrivals and all its expected bytes (expect_tx) have come.

INGOT_DEVICE void mbarrier_init(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Call between `mbarrier_init` and the block or cluster sync after which other threads use the mbarrier.
INGOT_DEVICE void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;\n fence.proxy.async.shared::cta;" ::: "memory");
}

INGOT_DEVICE void mbarrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

INGOT_DEVICE void mbarrier_arrive_expect_tx(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// Waits until the phase with this parity completes. A new mbarrier acts as if phase 1 just had.
INGOT_DEVICE void mbarrier_wait(u32 barrier, int parity) {
  asm volatile(
      "{\n .reg .pred ended;\n retry:\n mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
      " @!ended bra retry;\n}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// Named barriers, for a subset of a block's warps. `threads` counts both those that arrive and those that wait.
INGOT_DEVICE void named_barrier_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

INGOT_DEVICE void named_barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Relaxed, and therefore cheap: the only writes that it orders are those before `fence_mbarrier_init`.
INGOT_DEVICE void cluster_sync() {
  asm volatile("barrier.cluster.arrive.relaxed;\n barrier.cluster.wait;" ::: "memory");
}

/// The same shared address in block `rank` of the cluster (distributed shared memory).
INGOT_DEVICE u32 map_shared_rank(u32 address, int rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

INGOT_DEVICE void mbarrier_arrive_remote(u32 barrier, int rank) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(map_shared_rank(barrier, rank)) : "memory");
}

/// Stores to the shared memory of block `rank`, and counts the bytes on that block's mbarrier.
INGOT_DEVICE void store_async_remote(u32 to, const Vector<float, 4>& values, u32 barrier, int rank) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
                   map_shared_rank(to, rank)),
               "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(map_shared_rank(barrier, rank))
               : "memory");
}

// TMA. One thread issues the copy of a whole box. A load counts its bytes on an mbarrier, out-of-bounds zeros included.

INGOT_DEVICE void prefetch_tensor_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

INGOT_DEVICE void tma_load(u32 to, const TensorMap* map, u32 barrier, const int (&at)[3]) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];" ::
          "r"(to),
      "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2])
      : "memory");
}

INGOT_DEVICE void tma_load(u32 to, const TensorMap* map, u32 barrier, const int (&at)[5]) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to),
      "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}

/// Multicasts to the first `blocks` of the cluster, at the same address and mbarrier in each.
INGOT_DEVICE void tma_load_multicast(u32 to, const TensorMap* map, u32 barrier, const int (&at)[3], int blocks) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(to),
      "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "h"(u16((1 << blocks) - 1))
      : "memory");
}

INGOT_DEVICE void tma_load_multicast(u32 to, const TensorMap* map, u32 barrier, const int (&at)[5], int blocks) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], %8;" ::"r"(to),
      "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "h"(u16((1 << blocks) - 1))
      : "memory");
}

/// Loads one filter tap for consecutive output pixels. `at` is the channel, the corner of the first pixel's window from
/// x outwards, and the image.
INGOT_DEVICE void tma_load_im2col(u32 to, const TensorMap* map, u32 barrier, const int (&at)[4], const int (&tap)[2]) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "h"(u16(tap[0])), "h"(u16(tap[1]))
      : "memory");
}

INGOT_DEVICE void tma_load_im2col(u32 to, const TensorMap* map, u32 barrier, const int (&at)[5], const int (&tap)[3]) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(to),
      "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "h"(u16(tap[0])),
      "h"(u16(tap[1])), "h"(u16(tap[2]))
      : "memory");
}

/// Into L2.
INGOT_DEVICE void tma_prefetch(const TensorMap* map, const int (&at)[3]) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(map), "r"(at[0]), "r"(at[1]),
               "r"(at[2])
               : "memory");
}

INGOT_DEVICE void tma_prefetch(const TensorMap* map, const int (&at)[5]) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::"l"(map), "r"(at[0]),
               "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
               : "memory");
}

/// Skips what lies outside the tensor.
INGOT_DEVICE void tma_store(const TensorMap* map, u32 from, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];\n"
      " cp.async.bulk.commit_group;" ::"l"(map),
      "r"(from), "r"(x), "r"(y), "r"(z)
      : "memory");
}

/// Waits until all but the latest `pending` of this thread's stores have read their boxes.
template <int pending>
INGOT_DEVICE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

/// Call between a thread's writes to shared memory and the sync after which TMA or `wgmma` reads them.
INGOT_DEVICE void fence_proxy_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// The inverse of `ldmatrix`.
INGOT_DEVICE void stmatrix(u32 row, const Fragment& f) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(f[0]), "r"(f[1]),
               "r"(f[2]), "r"(f[3])
               : "memory");
}

/// True in one lane of a warp whose lanes all call it, and always the same one.
INGOT_DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{\n .reg .pred p;\n elect.sync _|p, 0xffffffff;\n selp.u32 %0, 1, 0, p;\n}" : "=r"(elected));
  return elected != 0;
}

// Each is called by a whole warpgroup. `warpgroup_reg_alloc` blocks until others have freed enough registers.

template <int count>
INGOT_DEVICE void warpgroup_reg_dealloc() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

template <int count>
INGOT_DEVICE void warpgroup_reg_alloc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}

#endif
