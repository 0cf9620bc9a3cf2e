#pragma once

#include <cstdint>
#include <functional>

namespace ingot {

/// The cores that this process may use, within its affinity mask and its container's quota.
int available_cores();

/// Runs `work(0)` to `work(count - 1)` on short-lived threads, for coarse jobs at build and load time.
/// The first exception stops the rest, and is rethrown.
void run_in_parallel(int64_t count, const std::function<void(int64_t)>& work);

}  // namespace ingot
