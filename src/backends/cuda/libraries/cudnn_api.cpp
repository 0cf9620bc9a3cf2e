#include "backends/cuda/libraries/cudnn_api.h"

#include <list>

#include "backends/cuda/driver/release.h"
#include "backends/cuda/libraries/library.h"
#include "base/error.h"

namespace ingot::cuda {
namespace {

Cudnn open_cudnn() {
  refuse_if_disabled("cudnn");
  const SharedLibrary library("libcudnn.so.9", library_remedy());
  Cudnn table;
  INGOT_CUDNN_FUNCTIONS(INGOT_BIND_FUNCTION)
  const size_t version = table.cudnnGetVersion();
  table.info = {fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100), library.path()};
  return table;
}

class HandlePool {
 public:
  std::shared_ptr<void> lend(const Gpu& gpu) {
    PooledHandle& slot = take(gpu);
    return {slot.handle, [this, &slot](void*) {
              const std::lock_guard lock(mutex_);
              slot.in_use = false;
            }};
  }

 private:
  struct PooledHandle {
    const Gpu* gpu;
    CudaContext context;  // It must last as long as the handle.
    cudnnHandle_t handle;
    bool in_use;
  };

  PooledHandle& take(const Gpu& gpu) {
    // Held while creating too: cuDNN wants its first handle to be made alone.
    const std::lock_guard lock(mutex_);
    for (PooledHandle& slot : slots_) {
      if (slot.gpu == &gpu && !std::exchange(slot.in_use, true)) return slot;
    }
    cudnnHandle_t handle = nullptr;
    if (const cudnnStatus_t status = cudnn().cudnnCreate(&handle); status != CUDNN_STATUS_SUCCESS) {
      refuse_to_start("cuDNN", cudnn().info, cudnn().cudnnGetErrorString(status));
    }
    return slots_.emplace_back(PooledHandle{&gpu, gpu.context(), handle, true});
  }

  std::mutex mutex_;
  std::list<PooledHandle> slots_;
};

HandlePool& handle_pool() {
  static auto* const pool = new HandlePool;
  return *pool;
}

}  // namespace

const Cudnn& cudnn() {
  static const Cudnn* const table = new Cudnn(open_cudnn());
  return *table;
}

cudnnHandle_t cudnn_handle(StreamQueue& queue) {
  auto* handle = static_cast<cudnnHandle_t>(queue.library_handle([&] { return handle_pool().lend(queue.gpu()); }));
  check(cudnn().cudnnSetStream(handle, queue.stream()), "use the stream");
  return handle;
}

void start_cudnn(const Gpu& gpu) {
  handle_pool().lend(gpu);
}

void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const int category = status / 1000 * 1000;
  Code code = Code::device_failure;
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) code = Code::unsupported;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    code = Code::out_of_memory;
  }
  fail(code, Remedy{"build with --exclude-tactic 'cudnn/*' to do without it"}, "cuDNN cannot {}: {}", action,
       cudnn().cudnnGetErrorString(status));
}

struct CudnnDescriptor::State {
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (descriptor != nullptr) cudnn().cudnnBackendDestroyDescriptor(descriptor);
  }

  cudnnBackendDescriptor_t descriptor = nullptr;
  std::vector<CudnnDescriptor> parts;
};

CudnnDescriptor::CudnnDescriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  check(cudnn().cudnnBackendCreateDescriptor(type, &state_->descriptor), "create a descriptor");
}

cudnnBackendDescriptor_t CudnnDescriptor::get() const {
  return state_->descriptor;
}

CudnnDescriptor& CudnnDescriptor::set_array(Name name, Kind kind, size_t count, const void* values) {
  check(cudnn().cudnnBackendSetAttribute(get(), name, kind, static_cast<int64_t>(count), values), "set an attribute");
  return *this;
}

CudnnDescriptor& CudnnDescriptor::set(Name name, const Shape& values) {
  return set_array(name, CUDNN_TYPE_INT64, values.size(), values.data());
}

CudnnDescriptor& CudnnDescriptor::set(Name name, const CudnnDescriptor& part) {
  return set(name, std::vector{part});
}

CudnnDescriptor& CudnnDescriptor::set(Name name, const std::vector<CudnnDescriptor>& parts) {
  if (parts.empty()) return *this;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const CudnnDescriptor& part : parts) handles.push_back(state_->parts.emplace_back(part).get());
  return set_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles.size(), static_cast<const void*>(handles.data()));
}

CudnnDescriptor CudnnDescriptor::finalize() const {
  check(cudnn().cudnnBackendFinalize(get()), "plan this step");
  return *this;
}

size_t CudnnDescriptor::read(Name name, Kind kind, size_t limit, void* values) const {
  int64_t count = 0;
  check(cudnn().cudnnBackendGetAttribute(get(), name, kind, static_cast<int64_t>(limit), &count, values),
        "read an attribute");
  return std::min<size_t>(count, limit);
}

std::vector<CudnnDescriptor> CudnnDescriptor::get_parts(Name name, cudnnBackendDescriptorType_t type,
                                                        size_t limit) const {
  std::vector<CudnnDescriptor> parts;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (parts.size() < limit) handles.push_back(parts.emplace_back(type).get());
  const size_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, limit, static_cast<void*>(handles.data()));
  parts.erase(parts.begin() + count, parts.end());
  return parts;
}

cudnnDataType_t cudnn_type(DataType type) {
  if (type == DataType::float16) return CUDNN_DATA_HALF;
  return type == DataType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

CudnnDescriptor operation_graph(cudnnHandle_t handle, const std::vector<CudnnDescriptor>& operations) {
  return CudnnDescriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .finalize();
}

std::vector<CudnnDescriptor> suggested_configs(const CudnnDescriptor& graph, cudnnBackendHeurMode_t mode) {
  constexpr size_t most_configs = 48;
  return CudnnDescriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
      .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
      .finalize()
      .get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most_configs);
}

CudnnDescriptor execution_plan(cudnnHandle_t handle, const CudnnDescriptor& config) {
  return CudnnDescriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
      .finalize();
}

void execute(StreamQueue& queue, const CudnnDescriptor& plan, std::span<const int64_t> ids,
             std::span<const void* const> addresses, void* workspace) {
  const CudnnDescriptor arguments =
      CudnnDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set_array(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, addresses.size(), ids.data())
          .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.size(),
                     static_cast<const void*>(addresses.data()))
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
          .finalize();
  check(cudnn().cudnnBackendExecute(cudnn_handle(queue), plan.get(), arguments.get()), "run this step");
}

}  // namespace ingot::cuda
