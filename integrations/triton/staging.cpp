#include "integrations/triton/staging.h"

#include <dlfcn.h>

#include <algorithm>

#include "base/error.h"
#include "base/io/bytes.h"

namespace ingot::triton {
namespace {

void copy_and_wait(const Region& from, const Region& to, void* stream) {
  const Shape shape = {static_cast<int64_t>(from.size)};
  ingot::copy({from.data, DataType::uint8, shape, from.device}, {to.data, DataType::uint8, shape, to.device}, stream);
}

class HostStaging final : public Staging {
 public:
  HostStaging() : Staging(Device::cpu()) {}
  void copy(const Region& from, const Region& to) override { copy_and_wait(from, to, nullptr); }

 private:
  std::shared_ptr<void> allocate(size_t bytes) override { return allocate_host(bytes); }
};

/// A function of the CUDA driver, which the engine has already opened.
template <typename... Args>
class DriverCall {
 public:
  explicit DriverCall(const char* name) : name_(name) {
    static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    function_ = driver != nullptr ? reinterpret_cast<int (*)(Args...)>(dlsym(driver, name)) : nullptr;
    if (function_ == nullptr) fail(Code::device_unavailable, "the CUDA driver lacks {}", name);
  }

  void operator()(Args... arguments) const {
    constexpr int out_of_memory = 2;
    const int status = function_(arguments...);
    if (status == 0) return;
    fail(status == out_of_memory ? Code::out_of_memory : Code::device_failure, "{} returned {}", name_, status);
  }

  void ignoring_failure(Args... arguments) const { function_(arguments...); }

 private:
  const char* name_;
  int (*function_)(Args...);
};

struct Driver {
  using Copy = DriverCall<void*, const void*, size_t, void*>;

  DriverCall<int*, int> get_device{"cuDeviceGet"};
  DriverCall<void**, int> retain_context{"cuDevicePrimaryCtxRetain"};
  DriverCall<void*> push_context{"cuCtxPushCurrent_v2"};
  DriverCall<void**> pop_context{"cuCtxPopCurrent_v2"};
  DriverCall<void**, unsigned> create_stream{"cuStreamCreate"};
  DriverCall<void*> synchronize{"cuStreamSynchronize"};
  DriverCall<void*> destroy_stream{"cuStreamDestroy_v2"};
  DriverCall<void**, size_t> allocate{"cuMemAlloc_v2"};
  DriverCall<void*> free{"cuMemFree_v2"};
  Copy to_device{"cuMemcpyHtoDAsync_v2"};
  Copy to_host{"cuMemcpyDtoHAsync_v2"};
  Copy within_device{"cuMemcpyDtoDAsync_v2"};
};

const Driver& driver() {
  static const Driver instance;
  return instance;
}

class CurrentContext {
 public:
  explicit CurrentContext(void* context) { driver().push_context.ignoring_failure(context); }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    void* popped = nullptr;
    driver().pop_context.ignoring_failure(&popped);
  }
};

/// `ingot::copy` blocks, which a batch of many small copies cannot afford.
class GpuStaging final : public Staging {
 public:
  explicit GpuStaging(Device device) : Staging(device) {
    constexpr unsigned non_blocking = 1;
    int handle = 0;
    driver().get_device(&handle, device.ordinal);
    driver().retain_context(&context_, handle);
    const CurrentContext current(context_);
    void* stream = nullptr;
    driver().create_stream(&stream, non_blocking);
    stream_ = own(stream, driver().destroy_stream);
  }

  void copy(const Region& from, const Region& to) override {
    if (from.size == 0) return;
    const bool reads_host = from.device == Device::cpu();
    const bool writes_host = to.device == Device::cpu();
    if (reads_host && writes_host) return copy_and_wait(from, to, nullptr);
    const Driver::Copy& start = reads_host    ? driver().to_device
                                : writes_host ? driver().to_host
                                              : driver().within_device;
    const CurrentContext current(context_);
    start(to.data, from.data, from.size, stream());
  }

  void wait() override {
    const CurrentContext current(context_);
    driver().synchronize(stream());
  }

  void* stream() const override { return stream_.get(); }

 private:
  std::shared_ptr<void> own(void* resource, const DriverCall<void*>& release) const {
    return {resource, [context = context_, release](void* owned) {
              const CurrentContext current(context);
              release.ignoring_failure(owned);
            }};
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    const CurrentContext current(context_);
    void* memory = nullptr;
    driver().allocate(&memory, bytes);
    return own(memory, driver().free);
  }

  void* context_ = nullptr;
  std::shared_ptr<void> stream_;
};

}  // namespace

std::unique_ptr<Staging> Staging::on(Device device) {
  if (device == Device::cpu()) return std::make_unique<HostStaging>();
  return std::make_unique<GpuStaging>(device);
}

Region Staging::reserve(size_t slot, size_t bytes) {
  if (slots_.size() <= slot) slots_.resize(slot + 1);
  Slot& held = slots_[slot];
  if (!held.memory || held.capacity < bytes) {
    const size_t capacity = std::max({bytes, 2 * held.capacity, size_t{1}});
    held = {};
    held = {allocate(capacity), capacity};
  }
  return {static_cast<std::byte*>(held.memory.get()), bytes, device_};
}

}  // namespace ingot::triton
