#include <algorithm>
#include <utility>

#include "base/shape.h"
#include "compat/core/cuda_calls.h"
#include "compat/core/engine/bindings.h"
#include "compat/nvinfer/objects.h"

namespace ingot::compat {
namespace {

class ExecutionContext final : public Logging<nv::IExecutionContext> {
 public:
  ExecutionContext(SharedEngines engines, const Log& given, bool preallocates)
      : Logging(given),
        engines_(std::move(engines)),
        engine_(new_engine(engines_, given)),
        bindings_(*engines_, log(), preallocates) {}

  /// A program waits on its own stream, so this may be the only chance to report a run's deferred error.
  ~ExecutionContext() override { ExecutionContext::synchronize(); }

  bool synchronize() noexcept override {
    const std::lock_guard lock(mutex_);
    try {
      return bindings_.wait(), true;
    } catch (const Error& error) {
      if (error.code() != Code::shutting_down) log().report();
      return false;
    }
  }

  const nv::ICudaEngine& getEngine() const noexcept override { return *engine_; }
  void setName(const char* name) noexcept override {
    succeeds([&] { name_ = or_empty(name); });
  }
  const char* getName() const noexcept override { return name_.c_str(); }
  const char* nameOf(int32_t binding) const noexcept override {
    return engine_->getBindingName(binding) != nullptr ? engine_->getIOTensorName(binding % engine_->getNbIOTensors())
                                                       : nullptr;
  }

  bool setInputShape(const char* name, const nv::Dims64& dims) noexcept override {
    return succeeds([&] { bindings_.set_shape(engines_->index_of(name), to_shape(dims)); });
  }

  bool setShapeValues(const char* name, const int32_t* values) noexcept override {
    return succeeds([&] {
      const int index = engines_->index_of(name);
      const Port& port = engines_->ports[index];
      if (!port.is_shape_tensor || values == nullptr)
        refuse(quoted(name) + " is no shape tensor, or is given null", "");
      bindings_.set_values(index, Shape(values, values + element_count(port.shape)));
      bindings_.address(index) = nullptr;
    });
  }

  nv::Dims64 shapeOf(const char* name) const noexcept override {
    return attempt(invalid_dims, [&] { return to_dims(bindings_.shape(engines_->index_of(name))); });
  }

  nv::Dims64 stridesOf(const char* name) const noexcept override {
    return attempt(invalid_dims, [&] {
      const int index = engines_->index_of(name);
      Shape sizes = bindings_.shape(index);
      const nv::TensorFormat format = engines_->ports[index].format;
      const Shape order = format == nv::TensorFormat::kLINEAR ? axes_from(0, std::ssize(sizes))
                                                              : channels_last(std::ssize(sizes), format);
      int64_t stride = 1;
      for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
        const int64_t size = std::exchange(sizes[*axis], stride);
        stride = stride < 0 || size < 0 ? -1 : stride * size;
      }
      return to_dims(sizes);
    });
  }

  int64_t getMaxOutputSize(const char* name) const noexcept override {
    return attempt(int64_t{-1}, [&] { return bindings_.byte_count(engines_->index_of(name)); });
  }
  bool allInputDimensionsSpecified() const noexcept override {
    return engines_->notes.max_batch > 0 || attempt(false, [&] { return bindings_.unspecified_inputs(false).empty(); });
  }
  bool allInputShapesSpecified() const noexcept override {
    return attempt(false, [&] { return bindings_.unspecified_inputs(true).empty(); });
  }

  int32_t inferShapes(int32_t most, const char** names) noexcept override {
    return attempt(-1, [&] {
      bindings_.infer_shapes();
      std::vector<const char*> missing = bindings_.unspecified_inputs(false);
      std::ranges::copy(bindings_.unspecified_inputs(true), std::back_inserter(missing));
      const auto count = static_cast<int32_t>(missing.size());
      if (names != nullptr) std::copy_n(missing.begin(), std::clamp(most, 0, count), names);
      return count;
    });
  }

  bool setTensorAddress(const char* name, void* data) noexcept override {
    return succeeds([&] {
      bindings_.address(engines_->index_of(name)) = data;
      // An input that is also an output has one name, and so one address.
      for (int index = engines_->input_count; index < std::ssize(engines_->ports); ++index) {
        if (engines_->ports[index].name == name) bindings_.address(index) = data;
      }
    });
  }
  const void* getTensorAddress(const char* name) const noexcept override {
    return attempt<const void*>(nullptr, [&] { return bindings_.address(engines_->index_of(name)); });
  }

  bool setOutputAllocator(const char* name, nv::IOutputAllocator* allocator) noexcept override {
    return succeeds([&] { bindings_.allocator(output_index(name)) = allocator; });
  }
  nv::IOutputAllocator* getOutputAllocator(const char* name) const noexcept override {
    return attempt<nv::IOutputAllocator*>(nullptr, [&] { return bindings_.allocator(output_index(name)).get(); });
  }

  bool setInputConsumedEvent(cudaEvent_t event) noexcept override {
    return succeeds([&] { input_consumed_ = event; });
  }
  cudaEvent_t getInputConsumedEvent() const noexcept override { return input_consumed_; }

  bool setOptimizationProfileAsync(int32_t profile, cudaStream_t /*stream*/) noexcept override {
    return succeeds([&] { bindings_.set_profile(profile); });
  }
  int32_t getOptimizationProfile() const noexcept override {
    return attempt(-1, [&] { return bindings_.profile(); });
  }

  void setDeviceMemoryV2(void* memory, int64_t bytes) noexcept override {
    succeeds([&] { bindings_.lend_memory(memory, std::max<int64_t>(bytes, 0)); });
  }
  void setDeviceMemory(void* memory) noexcept override {
    succeeds([&] {
      bindings_.lend_memory(memory, announced_bytes_ ? *announced_bytes_ : engines_->arena_bytes(bindings_.profile()));
    });
  }
  size_t updateDeviceMemorySizeForShapes() noexcept override {
    return attempt(size_t{0}, [&] { return announced_bytes_.emplace(bindings_.memory_needed()); });
  }

  void setProfiler(nv::IProfiler* profiler) noexcept override {
    succeeds([&] { profiler_ = profiler; });
  }
  nv::IProfiler* getProfiler() const noexcept override { return profiler_.get(); }
  void setEnqueueEmitsProfile(bool emits) noexcept override { emits_profile_ = emits; }
  bool getEnqueueEmitsProfile() const noexcept override { return emits_profile_; }
  bool reportToProfiler() const noexcept override {
    return succeeds([&] {
      if (profiler_.get() == nullptr) refuse("the context has no profiler", "call setProfiler before the run");
      for (const auto& [layer, ms] : times_) profiler_.get()->reportLayerTime(layer.c_str(), ms);
    });
  }

  bool enqueueV3(cudaStream_t stream) noexcept override {
    return succeeds([&] { start(stream, false); });
  }

  bool launch(const int32_t* batch, void* const* addresses, cudaStream_t stream, cudaEvent_t* consumed,
              bool waits) noexcept override {
    return succeeds([&] {
      if (addresses == nullptr) refuse("the bindings are null", "give an address for each input and output");
      if (batch != nullptr) bindings_.set_batch(*batch);
      // Up to release 8 the bindings are repeated for each profile, and shape tensors have values of their own.
      const auto count = std::ssize(engines_->ports);
      const bool is_old = engines_->release->has_repeated_bindings();
      for (int index = 0; index < count; ++index) {
        if (is_old && engines_->ports[index].is_shape_tensor) continue;
        bindings_.address(index) = addresses[(is_old ? bindings_.profile() * count : 0) + index];
      }
      start(stream, waits);
      if (consumed != nullptr) record(*consumed, stream);
    });
  }

 private:
  template <typename Result, typename Work>
  Result attempt(Result failure, const Work& work) const noexcept {
    const std::lock_guard lock(mutex_);
    return log().attempt(failure, work);
  }

  template <typename Work>
  bool succeeds(const Work& work) const noexcept {
    const std::lock_guard lock(mutex_);
    return log().succeeds(work);
  }

  int output_index(const char* name) const {
    engines_->index_of(name);
    for (int index = engines_->input_count; index < std::ssize(engines_->ports); ++index) {
      if (engines_->ports[index].name == name) return index;
    }
    refuse(quoted(name) + " is an input", "give allocators to outputs only");
  }

  void start(cudaStream_t stream, bool waits) {
    const bool is_timed = profiler_.get() != nullptr;
    bindings_.start(stream, waits, is_timed ? &times_ : nullptr);
    record(input_consumed_, stream);
    if (is_timed && (waits || emits_profile_)) reportToProfiler();
  }

  void record(cudaEvent_t event, cudaStream_t stream) const {
    if (event != nullptr && engines_->device.kind == Device::Kind::cuda) record_event(event, stream);
  }

  SharedEngines engines_;
  std::unique_ptr<nv::ICudaEngine> engine_;
  mutable std::recursive_mutex mutex_;  // An allocator or a logger may call back.
  mutable Bindings bindings_;
  std::string name_;
  cudaEvent_t input_consumed_ = nullptr;
  std::optional<size_t> announced_bytes_;
  Borrowed<nv::IProfiler> profiler_;
  Bindings::LayerTimes times_;
  std::atomic<bool> emits_profile_ = true;
};

}  // namespace

nv::IExecutionContext* new_context(SharedEngines engines, const Log& log, bool preallocates) {
  return new ExecutionContext(std::move(engines), log, preallocates);
}

}  // namespace ingot::compat
