// Wraps a driver, real or fake. It intercepts allocations and forwards every other call.

#include "fake_cuda/spy.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <utility>

#include "fake_cuda/fake_cuda.h"

namespace {

struct Ledger {
  std::mutex mutex;
  std::map<CUdeviceptr, size_t> sizes;
  int64_t failure_delay = -1;
};

Ledger& ledger() {
  static auto* const instance = new Ledger;
  return *instance;
}

template <typename Function>
Function* from_driver(Function* /*ours*/, const char* symbol) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), symbol));
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  static auto* const allocate = from_driver(cuMemAlloc, "cuMemAlloc_v2");
  if (const std::lock_guard lock(ledger().mutex); ledger().failure_delay-- == 0) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult result = allocate(address, bytes);
  const std::lock_guard lock(ledger().mutex);
  if (result == CUDA_SUCCESS) ledger().sizes[*address] = bytes;
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  static auto* const release = from_driver(cuMemFree, "cuMemFree_v2");
  {
    const std::lock_guard lock(ledger().mutex);
    ledger().sizes.erase(address);
  }
  return release(address);
}

int64_t spy_bytes_in_use() {
  const std::lock_guard lock(ledger().mutex);
  size_t total = 0;
  for (const auto& [address, bytes] : ledger().sizes) total += bytes;
  return static_cast<int64_t>(total);
}

bool spy_fail_allocation(int64_t delay) {
  const std::lock_guard lock(ledger().mutex);
  return std::exchange(ledger().failure_delay, delay) >= 0;
}
