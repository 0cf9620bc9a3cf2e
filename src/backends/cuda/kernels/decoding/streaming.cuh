#pragma once

#include "warp_ops.cuh"

// Reads of data that is used once.

/// As `cp_async`. The data leaves the L2 cache first, so that activations and code stay there.
INGOT_DEVICE void cp_async_once(u32 to, const void* from, bool valid) {
#if __CUDA_ARCH__ == 900
  // Given an address that is a sum with a uniform register, ptxas 13.0 loses the policy, and emits an illegal
  // instruction. An XOR with a zero that it cannot know keeps the address whole.
  u32 zero;
  u64 policy;
  asm("mov.u32 %0, %%tid.z;" : "=r"(zero));
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::256B [%0], [%1], 16, %2, %3;" ::"r"(to ^ zero), "l"(from),
               "r"(valid ? 16 : 0), "l"(policy)
               : "memory");
#else
  cp_async(to, from, valid);
#endif
}

/// Both are multiples of 16.
INGOT_DEVICE void prefetch_to_l2(const void* address, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes) : "memory");
#endif
}
