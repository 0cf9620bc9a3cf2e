#include "backends/cuda/driver/resources.h"

#include "base/text.h"

namespace ingot::cuda {

ContextScope::ContextScope(CUcontext context) : ContextScope(context, std::nothrow) {
  check(result_, "enter the GPU's context");
}

ContextScope::ContextScope(CUcontext context, std::nothrow_t) noexcept : result_(driver().cuCtxPushCurrent(context)) {
  swapped_mode_ = entered() && driver().cuThreadExchangeStreamCaptureMode(&host_mode_) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  if (swapped_mode_) driver().cuThreadExchangeStreamCaptureMode(&host_mode_);
  CUcontext ours = nullptr;
  if (entered()) driver().cuCtxPopCurrent(&ours);
}

Owned<CUstream> create_stream(CUcontext context) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return {context, stream, driver().cuStreamDestroy};
}

Owned<CUevent> create_event(CUcontext context, unsigned flags) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return {context, event, driver().cuEventDestroy};
}

std::shared_ptr<void> allocate_device(CUcontext context, size_t bytes) {
  const std::string action = "allocate " + bytes_text(bytes) + " on the GPU";
  CUdeviceptr address = 0;
  check(driver().cuMemAlloc(&address, bytes == 0 ? 1 : bytes), action.c_str());
  Owned<CUdeviceptr> memory(context, address, driver().cuMemFree);
  return {std::make_shared<Owned<CUdeviceptr>>(std::move(memory)), reinterpret_cast<void*>(address)};
}

}  // namespace ingot::cuda
