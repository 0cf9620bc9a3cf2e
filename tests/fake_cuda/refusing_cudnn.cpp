// A cuDNN that loads and has every function, but does nothing. It cannot start unless FAKE_CUDNN_STARTS is set, and
// then it refuses every descriptor. FAKE_CUDNN_VERSION gives its version.

#pragma GCC visibility push(default)
#include <cudnn.h>
#pragma GCC visibility pop

#include <cstdlib>

size_t cudnnGetVersion() {
  const char* version = std::getenv("FAKE_CUDNN_VERSION");
  return version != nullptr ? std::strtoul(version, nullptr, 10) : 90100;
}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_NOT_INITIALIZED ? "CUDNN_STATUS_NOT_INITIALIZED" : "CUDNN_STATUS_NOT_SUPPORTED";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  static char context;
  *handle = reinterpret_cast<cudnnHandle_t>(&context);
  return std::getenv("FAKE_CUDNN_STARTS") != nullptr ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t /*stream*/) {
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t /*type*/, cudnnBackendDescriptor_t* /*made*/) {
  return CUDNN_STATUS_NOT_SUPPORTED;
}

// Without a descriptor, nothing can call these.

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t /*descriptor*/) {
  std::abort();
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t /*descriptor*/) {
  std::abort();
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t /*descriptor*/, cudnnBackendAttributeName_t /*name*/,
                                       cudnnBackendAttributeType_t /*type*/, int64_t /*count*/,
                                       const void* /*values*/) {
  std::abort();
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t /*descriptor*/, cudnnBackendAttributeName_t /*name*/,
                                       cudnnBackendAttributeType_t /*type*/, int64_t /*limit*/, int64_t* /*count*/,
                                       void* /*values*/) {
  std::abort();
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t /*handle*/, cudnnBackendDescriptor_t /*plan*/,
                                  cudnnBackendDescriptor_t /*arguments*/) {
  std::abort();
}
