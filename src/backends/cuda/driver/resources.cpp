#include "backends/cuda/driver/resources.h"

#include "base/error.h"
#include "base/text.h"

namespace ingot::cuda {

CudaContext CudaContext::retain_primary(CUdevice device) {
  CudaContext context;
  check(driver().cuDevicePrimaryCtxRetain(&context.handle_, device), "start the GPU");
  return context;
}

CudaContext CudaContext::lease_primary(CUdevice device) {
  CudaContext context = retain_primary(device);
  context.lease_ = {nullptr, [device](void*) { driver().cuDevicePrimaryCtxRelease(device); }};
  return context;
}

CudaContext CudaContext::borrow(CUcontext current) {
  CudaContext context;
  context.handle_ = current;
  const ContextScope scope(context);
  check(driver().cuMemAlloc(&context.sentinel_, 1), "allocate memory on the GPU");
  check(driver().cuPointerGetAttribute(&context.sentinel_id_, CU_POINTER_ATTRIBUTE_BUFFER_ID, context.sentinel_),
        "use the current context");
  return context;
}

bool CudaContext::is_alive() const noexcept {
  if (sentinel_ == 0) return true;
  unsigned long long id = 0;  // Addresses are reused, and ids are not.
  return driver().cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, sentinel_) == CUDA_SUCCESS &&
         id == sentinel_id_;
}

ContextScope::ContextScope(const CudaContext& context) : ContextScope(context, std::nothrow) {
  if (result_ == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
    fail(Code::device_failure, Remedy{"load the engine again"},
         "the CUDA context that was current when the engine was built or loaded has been destroyed");
  }
  check(result_, "enter the GPU's context");
}

ContextScope::ContextScope(const CudaContext& context, std::nothrow_t) noexcept : context_(context) {
  if (context.is_alive()) result_ = driver().cuCtxPushCurrent(context.handle());
  swapped_mode_ = entered() && driver().cuThreadExchangeStreamCaptureMode(&host_mode_) == CUDA_SUCCESS;
}

ContextScope::~ContextScope() {
  if (swapped_mode_) driver().cuThreadExchangeStreamCaptureMode(&host_mode_);
  CUcontext ours = nullptr;
  if (entered()) driver().cuCtxPopCurrent(&ours);
}

Owned<CUstream> create_stream(const CudaContext& context) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return {context, stream, driver().cuStreamDestroy};
}

Owned<CUevent> create_event(const CudaContext& context, unsigned flags) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "create an event");
  return {context, event, driver().cuEventDestroy};
}

std::shared_ptr<void> allocate_device(const CudaContext& context, size_t bytes) {
  const std::string action = "allocate " + bytes_text(bytes) + " on the GPU";
  CUdeviceptr address = 0;
  check(driver().cuMemAlloc(&address, bytes == 0 ? 1 : bytes), action.c_str());
  Owned<CUdeviceptr> memory(context, address, driver().cuMemFree);
  return {std::make_shared<Owned<CUdeviceptr>>(std::move(memory)), reinterpret_cast<void*>(address)};
}

}  // namespace ingot::cuda
