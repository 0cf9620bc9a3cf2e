#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstdint>

// The host program's own use of NVIDIA's libraries. It looks symbols up by name, so that this suite builds without
// their headers.

namespace ingot::test {

/// Expects the status 0.
template <typename... Arguments>
void call_in(void* library, const char* function, Arguments... arguments) {
  auto* address = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, function));
  ASSERT_NE(address, nullptr) << function;
  EXPECT_EQ(address(arguments...), 0) << function;
}

template <typename... Arguments>
void call_driver(const char* function, Arguments... arguments) {
  call_in(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), function, arguments...);
}

enum class Hardware { cpu, fake_gpu, gpu };

/// What INGOT_DEVICE leads to.
Hardware hardware();

/// The device memory that Ingot holds in this process; 0 on a CPU.
int64_t gpu_bytes_in_use();
/// Makes one of Ingot's allocations on the GPU fail, after `delay` more; none if that is negative.
/// Returns whether an earlier request was still pending.
bool fail_gpu_allocation(int64_t delay);

}  // namespace ingot::test
