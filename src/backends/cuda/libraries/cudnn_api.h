#pragma once

#include <cudnn.h>

#include <span>

#include "backends/cuda/device/stream_queue.h"

namespace ingot::cuda {

#define INGOT_CUDNN_FUNCTIONS(X)   \
  X(cudnnGetVersion)               \
  X(cudnnGetErrorString)           \
  X(cudnnCreate)                   \
  X(cudnnSetStream)                \
  X(cudnnBackendCreateDescriptor)  \
  X(cudnnBackendDestroyDescriptor) \
  X(cudnnBackendSetAttribute)      \
  X(cudnnBackendGetAttribute)      \
  X(cudnnBackendFinalize)          \
  X(cudnnBackendExecute)

struct Cudnn {
  INGOT_CUDNN_FUNCTIONS(INGOT_DECLARE_FUNCTION)
  LibraryInfo info;
};

/// Throws `device_unavailable` where the library is missing.
const Cudnn& cudnn();

/// A handle that only this queue uses, set to its stream. It comes from a pool and goes back there: destroying one
/// may synchronise the device, and so break another thread's capture.
cudnnHandle_t cudnn_handle(StreamQueue& queue);

/// Makes sure of a handle in the pool. The GPU's context must be current.
void start_cudnn(const Gpu& gpu);

void check(cudnnStatus_t status, const char* action);

/// An object of cuDNN's graph API. It keeps alive the descriptors that were set in it.
class CudnnDescriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Kind = cudnnBackendAttributeType_t;

  explicit CudnnDescriptor(cudnnBackendDescriptorType_t type);

  template <typename T>
  CudnnDescriptor& set(Name name, Kind kind, const T& value) {
    return set_array(name, kind, 1, static_cast<const void*>(&value));
  }
  CudnnDescriptor& set(Name name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  CudnnDescriptor& set(Name name, const Shape& values);
  CudnnDescriptor& set(Name name, const CudnnDescriptor& part);
  CudnnDescriptor& set(Name name, const std::vector<CudnnDescriptor>& parts);
  CudnnDescriptor& set_array(Name name, Kind kind, size_t count, const void* values);

  /// Throws `unsupported` for what cuDNN cannot do.
  CudnnDescriptor finalize() const;

  template <typename T>
  std::vector<T> get_array(Name name, Kind kind, size_t limit) const {
    std::vector<T> values(limit);
    values.resize(read(name, kind, limit, values.data()));
    return values;
  }
  int64_t get_integer(Name name) const { return get_array<int64_t>(name, CUDNN_TYPE_INT64, 1).at(0); }
  std::vector<CudnnDescriptor> get_parts(Name name, cudnnBackendDescriptorType_t type, size_t limit) const;

  cudnnBackendDescriptor_t get() const;

 private:
  struct State;
  size_t read(Name name, Kind kind, size_t limit, void* values) const;

  std::shared_ptr<State> state_;
};

cudnnDataType_t cudnn_type(DataType type);
CudnnDescriptor operation_graph(cudnnHandle_t handle, const std::vector<CudnnDescriptor>& operations);
/// The engine configurations that the heuristics offer for a graph, best guess first.
std::vector<CudnnDescriptor> suggested_configs(const CudnnDescriptor& graph, cudnnBackendHeurMode_t mode);
CudnnDescriptor execution_plan(cudnnHandle_t handle, const CudnnDescriptor& config);
/// Runs a plan on the tensors that have these ids in its graph.
void execute(StreamQueue& queue, const CudnnDescriptor& plan, std::span<const int64_t> ids,
             std::span<const void* const> addresses, void* workspace);

}  // namespace ingot::cuda
