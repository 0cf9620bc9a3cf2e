// Allocations and copies.

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "base/shape.h"
#include "fake_cuda/state.h"

using namespace ingot::fake_cuda;

namespace {

constexpr int unbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr size_t most_filled_bytes = 1 << 20;

// An allocation ends as near as its alignment allows to a page that can never be touched.
std::pair<char*, size_t> pages_of(const Allocation& allocation) {
  const size_t length = ingot::round_up(allocation.bytes, getpagesize());
  return {allocation.start + ingot::round_up(allocation.bytes, 256) - length, length};
}

void protect_device_memory(int protection) {
  for (const Allocation* allocation : state().live_device_memory) {
    const auto [start, length] = pages_of(*allocation);
    mprotect(start, length, protection);
  }
}

char* allocate(size_t bytes, bool is_host) {
  require_no_capture();
  require(bytes > 0, "an allocation of no bytes");
  size_t in_use = 0;
  for (const Allocation* allocation : state().live_device_memory) in_use += allocation->bytes;
  if (bytes > device_bytes - in_use) throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};
  const size_t length = ingot::round_up(bytes, getpagesize());
  void* pages = mmap(nullptr, length + getpagesize(), PROT_NONE, unbacked, -1, 0);
  if (pages == MAP_FAILED) throw Refusal{CUDA_ERROR_OUT_OF_MEMORY};

  auto& allocation = create<Allocation>(is_host ? "pinned memory" : "device memory");
  allocation.start = static_cast<char*>(pages) + length - ingot::round_up(bytes, 256);
  allocation.bytes = bytes;
  allocation.is_host = is_host;
  state().allocations[reinterpret_cast<uintptr_t>(allocation.start)] = &allocation;
  mprotect(pages, length, PROT_READ | PROT_WRITE);
  std::memset(allocation.start, 0xff, std::min(bytes, most_filled_bytes));
  if (!is_host) {
    mprotect(pages, length, PROT_NONE);
    state().live_device_memory.insert(&allocation);
  }
  return allocation.start;
}

// The addresses are never used again.
void release(uintptr_t address, bool is_host) {
  require_no_capture();
  const auto found = state().allocations.find(address);
  require(found != state().allocations.end() && found->second->is_host == is_host, "a free of no such allocation");
  auto& allocation = find<Allocation>(found->second);
  allocation.is_live = false;
  state().live_device_memory.erase(&allocation);
  const auto [start, length] = pages_of(allocation);
  mprotect(start, length, PROT_NONE);
  madvise(start, length, MADV_DONTNEED);
}

char* device_range(CUdeviceptr address, size_t bytes) {
  const Allocation* allocation = allocation_at(address);
  auto* start = reinterpret_cast<char*>(address);
  require(allocation != nullptr && start + bytes <= allocation->start + allocation->bytes,
          "a copy outside any allocation");
  require(allocation->is_live, "a copy uses memory that was freed");
  return start;
}

}  // namespace

const Allocation* ingot::fake_cuda::allocation_at(uintptr_t address) {
  const auto after = state().allocations.upper_bound(address);
  if (after == state().allocations.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return address - start < allocation->bytes ? allocation : nullptr;
}

void ingot::fake_cuda::with_device_memory(const std::function<void()>& work) {
  protect_device_memory(PROT_READ | PROT_WRITE);
  work();
  protect_device_memory(PROT_NONE);
}

void ingot::fake_cuda::release_all_in(CUcontext context) {
  for (const auto& [address, allocation] : state().allocations) {
    if (allocation->is_live && allocation->context == context) release(address, allocation->is_host);
  }
  for (const auto& [handle, resource] : state().resources) {
    if (resource->context == context) resource->is_live = false;
  }
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call(__func__, needs_no_context | never_fails, [&] {
    require(attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID, "an attribute that the fake lacks");
    const Allocation* allocation = allocation_at(address);
    if (allocation == nullptr || !allocation->is_live) throw Refusal{CUDA_ERROR_INVALID_VALUE};
    *static_cast<unsigned long long*>(value) = reinterpret_cast<uintptr_t>(allocation);
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return call(__func__, allocates, [&] { *address = reinterpret_cast<CUdeviceptr>(allocate(bytes, false)); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call(__func__, always_acts, [&] { release(address, false); });
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return call(__func__, allocates, [&] { *address = allocate(bytes, true); });
}

CUresult cuMemFreeHost(void* address) {
  return call(__func__, always_acts, [&] { release(reinterpret_cast<uintptr_t>(address), true); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* mapped, void* address, unsigned /*flags*/) {
  return call(__func__, 0, [&] {
    *mapped = reinterpret_cast<CUdeviceptr>(address);
    const Allocation* allocation = allocation_at(*mapped);
    require(allocation != nullptr && allocation->is_host && allocation->is_live, "memory that is not pinned is mapped");
  });
}

// Pageable memory is read before the call returns.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return call(__func__, 0, [&] {
    device_range(to, bytes);
    require(!find_stream(stream).capture, "a copy from pageable memory is captured");
    submit(find_stream(stream), {[to, staged = std::string(static_cast<const char*>(from), bytes)] {
             std::memcpy(device_range(to, staged.size()), staged.data(), staged.size());
           }});
  });
}

// And it is written before the call returns.
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, 0, [&] {
    device_range(from, bytes);
    submit(find_stream(stream), {[=] { std::memcpy(to, device_range(from, bytes), bytes); }});
    if (allocation_at(reinterpret_cast<uintptr_t>(to)) == nullptr) synchronize(find_stream(stream));
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return call(__func__, 0, [&] {
    device_range(to, bytes);
    device_range(from, bytes);
    require(to + bytes <= from || from + bytes <= to, "a copy overlaps itself");
    submit(find_stream(stream), {[=] { std::memcpy(device_range(to, bytes), device_range(from, bytes), bytes); }});
  });
}
