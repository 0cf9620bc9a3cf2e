#pragma once

#include <cuda.h>

#include <string>

#include "backends/cuda/driver/shared_library.h"

// From 12.8 on, cuda.h renames this to a version that older drivers lack.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end);

namespace ingot::cuda {

// cuda.h renames many of these to their current versions, here and wherever the table is used. Each must be in
// CUDA 12.0's driver; tests/fake_cuda/driver_12_0.map holds that.
#define INGOT_DRIVER_FUNCTIONS(X)      \
  X(cuInit)                            \
  X(cuDriverGetVersion)                \
  X(cuGetErrorName)                    \
  X(cuGetErrorString)                  \
  X(cuDeviceGetCount)                  \
  X(cuDeviceGet)                       \
  X(cuDeviceGetName)                   \
  X(cuDeviceGetAttribute)              \
  X(cuDeviceTotalMem)                  \
  X(cuDevicePrimaryCtxRetain)          \
  X(cuDevicePrimaryCtxRelease)         \
  X(cuDevicePrimaryCtxGetState)        \
  X(cuCtxGetCurrent)                   \
  X(cuCtxGetDevice)                    \
  X(cuPointerGetAttribute)             \
  X(cuCtxPushCurrent)                  \
  X(cuCtxPopCurrent)                   \
  X(cuMemAlloc)                        \
  X(cuMemFree)                         \
  X(cuMemHostAlloc)                    \
  X(cuMemFreeHost)                     \
  X(cuMemHostGetDevicePointer)         \
  X(cuMemcpyHtoDAsync)                 \
  X(cuMemcpyDtoHAsync)                 \
  X(cuMemcpyDtoDAsync)                 \
  X(cuStreamCreate)                    \
  X(cuStreamDestroy)                   \
  X(cuStreamSynchronize)               \
  X(cuStreamWaitEvent)                 \
  X(cuStreamIsCapturing)               \
  X(cuStreamBeginCapture)              \
  X(cuStreamEndCapture)                \
  X(cuThreadExchangeStreamCaptureMode) \
  X(cuEventCreate)                     \
  X(cuEventDestroy)                    \
  X(cuEventRecord)                     \
  X(cuEventSynchronize)                \
  X(cuEventElapsedTime)                \
  X(cuGraphGetNodes)                   \
  X(cuGraphNodeGetType)                \
  X(cuGraphInstantiateWithFlags)       \
  X(cuGraphLaunch)                     \
  X(cuGraphDestroy)                    \
  X(cuGraphExecDestroy)                \
  X(cuModuleLoadData)                  \
  X(cuModuleUnload)                    \
  X(cuModuleGetFunction)               \
  X(cuFuncSetAttribute)                \
  X(cuLaunchKernelEx)                  \
  X(cuTensorMapEncodeIm2col)           \
  X(cuTensorMapEncodeTiled)

/// Every driver call goes through this table, so Ingot links with no NVIDIA library and tests can bring a fake.
struct Driver {
  INGOT_DRIVER_FUNCTIONS(INGOT_DECLARE_FUNCTION)

  std::string path;
  int version = 0;  ///< 13000 for CUDA 13.0.
};

/// Opens `libcuda.so.1` and starts CUDA, once. Throws `device_unavailable`, naming the missing piece.
const Driver& driver();

/// Throws unless `result` is a success. `action` completes "cannot ...".
void check(CUresult result, const char* action);

int attribute_of(CUdevice device, CUdevice_attribute attribute);
/// 75 for sm_75.
int architecture_of(CUdevice device);

}  // namespace ingot::cuda
