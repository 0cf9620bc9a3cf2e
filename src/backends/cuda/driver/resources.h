#pragma once

#include <memory>
#include <utility>

#include "backends/cuda/driver/driver.h"

namespace ingot::cuda {

/// A CUDA context: a primary one that Ingot has retained, or one that the host created and may destroy at any time.
class CudaContext {
 public:
  CudaContext() = default;
  /// For the life of the process.
  static CudaContext retain_primary(CUdevice device);
  /// Until the last copy of the result is gone. Scopes and owned objects hold copies.
  static CudaContext lease_primary(CUdevice device);
  /// Borrows the current context.
  static CudaContext borrow(CUcontext current);

  CUcontext handle() const { return handle_; }
  bool is_alive() const noexcept;

 private:
  CUcontext handle_ = nullptr;
  // A destroyed context's handle dangles, so it cannot be asked. This allocation dies with it, and can be.
  CUdeviceptr sentinel_ = 0;
  unsigned long long sentinel_id_ = 0;
  std::shared_ptr<void> lease_;
};

/// Makes a context current, and frees this thread from the limits of other threads' graph captures, until the end of
/// the scope. The host's own context and capture mode are then back.
class ContextScope {
 public:
  explicit ContextScope(const CudaContext& context);
  /// For destructors: if the context cannot be entered, `entered` says so.
  ContextScope(const CudaContext& context, std::nothrow_t) noexcept;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  bool entered() const { return result_ == CUDA_SUCCESS; }

 private:
  CudaContext context_;
  CUresult result_ = CUDA_ERROR_CONTEXT_IS_DESTROYED;
  CUstreamCaptureMode host_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool swapped_mode_ = false;
};

/// Owns a driver object, and releases it in its context from any thread. A failed release is ignored.
template <typename Handle>
class Owned {
 public:
  using Release = CUresult (*)(Handle);

  Owned() = default;
  Owned(const CudaContext& context, Handle handle, Release release)
      : context_(context), handle_(handle), release_(release) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(handle_, other.handle_);
    std::swap(release_, other.release_);
    return *this;
  }
  ~Owned() {
    if (!handle_) return;
    const ContextScope scope(context_, std::nothrow);
    if (scope.entered()) release_(handle_);
  }

  Handle get() const { return handle_; }

 private:
  CudaContext context_;
  Handle handle_ = {};
  Release release_ = nullptr;
};

// These need `context` to be current.

/// It never synchronises with the legacy stream.
Owned<CUstream> create_stream(const CudaContext& context);
Owned<CUevent> create_event(const CudaContext& context, unsigned flags);
std::shared_ptr<void> allocate_device(const CudaContext& context, size_t bytes);

inline CUdeviceptr device_address(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace ingot::cuda
