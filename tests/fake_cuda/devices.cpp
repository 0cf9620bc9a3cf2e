// Errors, devices and contexts.

#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "fake_cuda/state.h"

using namespace ingot::fake_cuda;

namespace {

struct ErrorText {
  const char* name;
  const char* meaning;
};

ErrorText text_of(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return {"CUDA_ERROR_OUT_OF_MEMORY", "out of memory"};
    case CUDA_ERROR_NO_DEVICE: return {"CUDA_ERROR_NO_DEVICE", "there is no device"};
    case CUDA_ERROR_ILLEGAL_ADDRESS: return {"CUDA_ERROR_ILLEGAL_ADDRESS", "a kernel used an illegal address"};
    case CUDA_ERROR_UNKNOWN: return {"CUDA_ERROR_UNKNOWN", "an injected failure"};
    default: return {nullptr, nullptr};
  }
}

int device_count() {
  return setting("FAKE_CUDA_DEVICES", 1);
}

void require_device(CUdevice device) {
  require(device >= 0 && device < device_count(), "there is no such device", CUDA_ERROR_INVALID_DEVICE);
}

/// A process holds this file's lock while it has a context. Negative unless the mode is exclusive-process.
int exclusive_lock() {
  static const int file = open(ingot::environment("FAKE_CUDA_EXCLUSIVE").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  return file;
}

int attribute_value(CUdevice_attribute attribute) {
  const int architecture = setting("FAKE_CUDA_ARCHITECTURE", 90);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 132;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 64 << 10;  // Small, since the tuner sweeps it.
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return (architecture < 70 ? 0 : architecture == 90 ? 227 : architecture == 75 ? 64 : 99) << 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
      return exclusive_lock() < 0 ? CU_COMPUTEMODE_DEFAULT : CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
    default: require(false, "an attribute that the fake lacks"); return 0;
  }
}

void shut_down() {
  const std::lock_guard lock(state().mutex);
  state().has_shut_down = true;
}

// A context is one of these, plus its device.
constexpr uintptr_t primary_contexts = 0x100;
constexpr uintptr_t created_contexts = 0x200;

}  // namespace

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = text_of(result).name;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char** meaning) {
  *meaning = text_of(result).meaning;
  return *meaning != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = setting("FAKE_CUDA_VERSION", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned /*flags*/) {
  return call(__func__, needs_no_context, [] {
    if (device_count() == 0) throw Refusal{CUDA_ERROR_NO_DEVICE};
    [[maybe_unused]] static const int registered = std::atexit(shut_down);
  });
}

/// The real NVRTC asks for this once the driver has started, and crashes if the function is missing.
CUresult cuGetExportTable(const void** table, const CUuuid* /*id*/) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, needs_no_context, [&] { *count = device_count(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, needs_no_context, [&] {
    require_device(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call(__func__, needs_no_context, [&] {
    require_device(device);
    std::snprintf(name, length, "Fake GPU");
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, needs_no_context, [&] {
    require_device(device);
    *value = attribute_value(attribute);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return call(__func__, needs_no_context, [&] {
    require_device(device);
    *bytes = device_bytes;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call(__func__, needs_no_context, [&] {
    require_device(device);
    if (exclusive_lock() >= 0 && flock(exclusive_lock(), LOCK_EX | LOCK_NB) != 0)
      throw Refusal{CUDA_ERROR_DEVICE_UNAVAILABLE};
    ++state().primary_retains;
    *context = reinterpret_cast<CUcontext>(primary_contexts + device);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(__func__, needs_no_context, [&] {
    require_device(device);
    require(state().primary_retains > 0, "a release of a context that was not retained");
    if (--state().primary_retains == 0) flock(exclusive_lock(), LOCK_UN);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  return call(__func__, needs_no_context, [&] {
    require_device(device);
    *flags = 0;
    *is_active = 1;
  });
}

// The version that every driver has, though the latest headers no longer declare it.
extern "C" INGOT_API CUresult cuCtxCreate_v2(CUcontext* context, unsigned /*flags*/, CUdevice device) {
  *context = reinterpret_cast<CUcontext>(created_contexts + device);
  return cuCtxPushCurrent(*context);
}

CUresult cuCtxDestroy(CUcontext context) {
  call(__func__, needs_no_context | never_fails, [&] { release_all_in(context); });
  return context == current_context() ? cuCtxPopCurrent(nullptr) : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call(__func__, 0, [&] {
    *device = static_cast<CUdevice>(reinterpret_cast<uintptr_t>(current_context()) % primary_contexts);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call(__func__, needs_no_context | never_fails, [&] {
    ThreadState& thread = this_thread();
    require(context != nullptr && thread.depth < thread.contexts.size(), "a null context, or too many on the stack");
    thread.contexts[thread.depth++] = context;
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return call(__func__, always_acts, [&] {
    if (context != nullptr) *context = current_context();
    --this_thread().depth;
  });
}

// It only swaps a thread's own variable, so no failure is injected.
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, this_thread().capture_mode);
  return CUDA_SUCCESS;
}
