#include "compat/nvinfer/cuda_calls.h"

#include <dlfcn.h>

#include "compat/core/conventions.h"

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
