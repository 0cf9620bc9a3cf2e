#include <algorithm>
#include <mutex>
#include <utility>

#include "compat/nvinfer/bindings.h"
#include "compat/nvinfer/cuda_calls.h"

namespace ingot::compat {
namespace {

class ExecutionContext final : public nv::IExecutionContext {
 public:
  explicit ExecutionContext(SharedEngine state)
      : state_(std::move(state)), engine_(new_engine(state_)), bindings_(*state_) {}

  /// A program waits on its own stream, so this may be the only chance to report a run's deferred error.
  ~ExecutionContext() override {
    try {
      bindings_.wait();
    } catch (const Error& error) {
      if (error.code() != Error::Code::shutting_down) state_->log.write(nv::ILogger::Severity::kERROR, error.what());
    }
  }

  const nv::ICudaEngine& getEngine() const noexcept override { return *engine_; }

  bool setInputShape(const char* name, const nv::Dims& dims) noexcept override {
    return succeeds([&] { bindings_.set_shape(state_->index_of(name), to_shape(dims)); });
  }

  nv::Dims getTensorShape(const char* name) const noexcept override {
    return attempt(invalid_dims, [&] { return to_dims(bindings_.shape(state_->index_of(name))); });
  }

  nv::Dims getTensorStrides(const char* name) const noexcept override {
    nv::Dims dims = getTensorShape(name);
    int64_t stride = 1;
    for (int axis = dims.nbDims - 1; axis >= 0; --axis) {
      const int64_t size = std::exchange(dims.d[axis], stride);
      stride = stride < 0 || size < 0 ? -1 : stride * size;
    }
    return dims;
  }

  bool allInputDimensionsSpecified() const noexcept override {
    return attempt(false, [&] { return bindings_.unspecified_inputs().empty(); });
  }

  int32_t inferShapes(int32_t most, const char** names) noexcept override {
    return attempt(-1, [&] {
      bindings_.infer_shapes();
      const std::vector<const char*> missing = bindings_.unspecified_inputs();
      const auto count = static_cast<int32_t>(missing.size());
      if (names != nullptr) std::copy_n(missing.begin(), std::clamp(most, 0, count), names);
      return count;
    });
  }

  bool setTensorAddress(const char* name, void* data) noexcept override {
    return succeeds([&] { bindings_.address(state_->index_of(name)) = data; });
  }

  const void* getTensorAddress(const char* name) const noexcept override {
    return attempt<const void*>(nullptr, [&] { return bindings_.address(state_->index_of(name)); });
  }

  bool setOutputAllocator(const char* name, nv::IOutputAllocator* allocator) noexcept override {
    return succeeds([&] {
      const int index = state_->index_of(name);
      if (state_->is_input(index)) refuse(quoted(name) + " is an input", "give allocators to outputs only");
      bindings_.allocator(index) = allocator;
    });
  }

  nv::IOutputAllocator* getOutputAllocator(const char* name) const noexcept override {
    return attempt<nv::IOutputAllocator*>(nullptr, [&] { return bindings_.allocator(state_->index_of(name)).get(); });
  }

  bool setInputConsumedEvent(cudaEvent_t event) noexcept override {
    return succeeds([&] { input_consumed_ = event; });
  }

  bool setOptimizationProfileAsync(int32_t profile, cudaStream_t /*stream*/) noexcept override {
    return succeeds([&] {
      if (profile < 0) refuse("there is no profile " + std::to_string(profile), "use 0");
      profile_ = profile;
    });
  }

  int32_t getOptimizationProfile() const noexcept override {
    return attempt(-1, [&] { return profile_; });
  }

  bool enqueueV3(cudaStream_t stream) noexcept override {
    return succeeds([&] { start(stream, false); });
  }

  bool enqueueV2(void* const* addresses, cudaStream_t stream, cudaEvent_t* consumed) noexcept override {
    return succeeds([&] {
      set_addresses(addresses);
      start(stream, false);
      if (consumed != nullptr) record(*consumed, stream);
    });
  }

  bool executeV2(void* const* addresses) noexcept override {
    return succeeds([&] {
      set_addresses(addresses);
      start(nullptr, true);
    });
  }

  bool enqueue(int32_t batch, void* const* addresses, cudaStream_t stream, cudaEvent_t* consumed) noexcept override {
    return attempt(false, [&] {
      bindings_.set_batch(batch);
      return enqueueV2(addresses, stream, consumed);
    });
  }

  bool execute(int32_t batch, void* const* addresses) noexcept override {
    return attempt(false, [&] {
      bindings_.set_batch(batch);
      return executeV2(addresses);
    });
  }

 private:
  template <typename Result, typename Work>
  Result attempt(Result failure, const Work& work) const noexcept {
    const std::lock_guard lock(mutex_);
    return state_->log.attempt(failure, work);
  }

  template <typename Work>
  bool succeeds(const Work& work) const noexcept {
    const std::lock_guard lock(mutex_);
    return state_->log.succeeds(work);
  }

  void set_addresses(void* const* addresses) {
    if (addresses == nullptr) refuse("the bindings are null", "give an address for each input and output");
    for (int index = 0; index < state_->tensors.size(); ++index) bindings_.address(index) = addresses[index];
  }

  void start(cudaStream_t stream, bool waits) {
    bindings_.start(stream, waits);
    record(input_consumed_, stream);
  }

  void record(cudaEvent_t event, cudaStream_t stream) const {
    if (event != nullptr && state_->engine.device().kind == Device::Kind::cuda) record_event(event, stream);
  }

  SharedEngine state_;
  std::unique_ptr<nv::ICudaEngine> engine_;
  mutable std::recursive_mutex mutex_;  // An allocator or a logger may call back.
  mutable Bindings bindings_;
  cudaEvent_t input_consumed_ = nullptr;
  int32_t profile_ = 0;
};

}  // namespace

nv::IExecutionContext* new_context(SharedEngine state) {
  return new ExecutionContext(std::move(state));
}

}  // namespace ingot::compat
