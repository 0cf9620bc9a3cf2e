#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "cuda_shim/device.h"

namespace ingot::test {

/// The byte that fills shared memory before a block starts.
enum class SharedFill : uint8_t {
  nan = 0xff,  ///< In every float type, so that it shows in any result that it reaches.
  large =
      0x7b,  ///< 61280 in float16, 352 in FP8, 123 in INT8. An overflow check ignores NaN, but sees what this gives.
};

struct GridLaunch {
  std::array<int64_t, 3> blocks = {1, 1, 1};
  int threads = 1;
  int64_t shared_bytes = 0;
  int cluster = 1;
  SharedFill shared_fill = SharedFill::nan;
  void* const* arguments = nullptr;
  std::function<void()> on_await = {};  ///< Called when the first thread awaits the previous kernel.
  int64_t first_block = 0;              ///< Blocks before this one along x are left out, to sample a huge grid.
};

/// What kernels call; its address goes into each compiled module.
const shim::Runtime& kernel_runtime();

/// Runs the clusters of a grid one after another. Each warp runs as far ahead as it can, and warps and blocks come in
/// varying order, so that a missing barrier shows. Throws if the kernel fails. Callers on several threads take turns.
void run_grid(const shim::Entry& entry, const GridLaunch& launch);

}  // namespace ingot::test
