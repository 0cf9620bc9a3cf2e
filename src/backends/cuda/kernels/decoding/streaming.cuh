#pragma once

#include "warp_ops.cuh"

// Reads of data that is used once.

/// As `cp_async`. The data leaves the L2 cache first, so that activations and code stay there.
INGOT_DEVICE void cp_async_once(u32 to, const void* from, bool valid) {
#if __CUDA_ARCH__ >= 800
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::256B [%0], [%1], 16, %2, %3;" ::"r"(to), "l"(from),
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
