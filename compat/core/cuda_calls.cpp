#include "compat/core/cuda_calls.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/text.h"

namespace ingot::compat {
namespace {

/// Null unless the process has loaded the driver. Without one, the program has no CUDA state.
template <typename Function>
Function* driver_function(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
  if (driver == nullptr) return nullptr;
  void* function = dlsym(driver, name);
  dlclose(driver);
  return reinterpret_cast<Function*>(function);
}

}  // namespace

Device choose_device(int ordinal) {
  const std::string name = environment("INGOT_DEVICE");
  if (name.empty()) return Device::cuda(ordinal);
  const Device named = Device::parse(name);
  return named.kind == Device::Kind::cuda && ordinal > 0 ? Device::cuda(ordinal) : named;
}

Device current_device() {
  int ordinal = 0;
  auto* const get_device = driver_function<int(int*)>("cuCtxGetDevice");
  return choose_device(get_device != nullptr && get_device(&ordinal) == 0 ? ordinal : 0);
}

void record_event(cudaEvent_t event, cudaStream_t stream) {
  auto* const record = driver_function<int(cudaEvent_t, cudaStream_t)>("cuEventRecord");
  if (record != nullptr && record(event, stream) == 0) return;
  throw Error(Error::Code::device_failure, "cannot record the event for the inputs", {}, "give a valid cudaEvent_t");
}

}  // namespace ingot::compat
