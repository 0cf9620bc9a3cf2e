#include <algorithm>

#include "base/data_type.h"
#include "compat/core/cuda_calls.h"
#include "compat/nvinfer/objects.h"

namespace ingot::compat {
namespace {

class HostMemory final : public nv::IHostMemory {
 public:
  explicit HostMemory(std::string bytes) : bytes_(std::move(bytes)) {}

  void* data() const noexcept override { return bytes_.data(); }
  size_t size() const noexcept override { return bytes_.size(); }
  nv::DataType type() const noexcept override { return nv::DataType::kINT8; }

 private:
  mutable std::string bytes_;
};

class CudaEngine final : public Logging<nv::ICudaEngine> {
 public:
  CudaEngine(SharedEngines engines, const Log& log) : Logging(log), own(std::move(engines)) {
    for (int profile = 0; profile < own->profile_count(); ++profile) {
      for (const Port& port : own->ports)
        binding_names_.push_back(profile == 0 ? port.name : fmt::format("{} [profile {}]", port.name, profile));
    }
  }

  nv::IExecutionContext* createExecutionContext(nv::ExecutionContextAllocationStrategy strategy) noexcept override {
    return log().create(
        [&] { return new_context(own, log(), strategy != nv::ExecutionContextAllocationStrategy::kUSER_MANAGED); });
  }
  nv::IHostMemory* serialize() const noexcept override {
    return log().create([&] { return new_serialized(*own); });
  }
  nv::IEngineInspector* createEngineInspector() const noexcept override {
    return log().create([&] { return new_inspector(*own, log()); });
  }
  int32_t getNbLayers() const noexcept override {
    const std::lock_guard lock(mutex_);
    return layer_count_ >= 0 ? layer_count_ : layer_count_ = log().attempt(-1, [&] { return layer_count(*own); });
  }

  const char* getName() const noexcept override { return own->notes.name.c_str(); }
  int32_t implicitBatch() const noexcept override { return own->notes.max_batch; }
  int32_t getNbOptimizationProfiles() const noexcept override { return own->profile_count(); }
  int32_t getNbIOTensors() const noexcept override { return static_cast<int32_t>(own->ports.size()); }
  size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept override {
    return log().attempt(size_t{0}, [&] { return own->arena_bytes(profile); });
  }

  const char* getIOTensorName(int32_t index) const noexcept override {
    return log().create([&] { return own->ports[position(index, getNbIOTensors())].name.c_str(); });
  }
  const char* tensorAt(int32_t binding) const noexcept override {
    return log().create([&] { return own->ports[position(binding, getNbBindings())].name.c_str(); });
  }
  const char* bindingName(int32_t binding) const noexcept override {
    return tensorAt(binding) != nullptr ? binding_names_[binding].c_str() : nullptr;
  }
  int32_t bindingIndex(const char* name) const noexcept override {
    const auto found =
        name == nullptr ? binding_names_.end() : std::ranges::find(binding_names_, std::string_view(name));
    return found == binding_names_.end() ? -1 : static_cast<int32_t>(found - binding_names_.begin());
  }

  nv::TensorIOMode getTensorIOMode(const char* name) const noexcept override {
    return own->find(name) < 0 ? nv::TensorIOMode::kNONE : port(name).mode;
  }
  int32_t getTensorBytesPerComponent(const char* name, int32_t /*profile*/) const noexcept override {
    return log().attempt(-1, [&] { return static_cast<int32_t>(size_of(own->ports[own->index_of(name)].type)); });
  }
  nv::detail::Port port(const char* name) const noexcept override {
    return log().attempt(no_port, [&] { return described(own->index_of(name)); });
  }
  nv::detail::Port portAt(int32_t binding) const noexcept override {
    return log().attempt(no_port, [&] { return described(position(binding, getNbBindings())); });
  }

  nv::Dims64 profileShape(const char* name, int32_t profile, nv::OptProfileSelector select) const noexcept override {
    return log().attempt(invalid_dims, [&] {
      const int index = own->index_of(name);
      const Shape shape = own->to_program(index, select_shape(own->range(index, profile), select));
      return to_dims(own->ports[index].is_shape_tensor ? own->ports[index].shape : shape);
    });
  }

  const int32_t* getProfileTensorValues(const char* name, int32_t profile,
                                        nv::OptProfileSelector select) const noexcept override {
    return log().create([&] {
      const int index = own->index_of(name);
      if (!own->ports[index].is_shape_tensor) refuse(quoted(name) + " is no shape tensor", "call getProfileShape");
      const Shape values = own->to_program(index, select_shape(own->range(index, profile), select));
      const std::lock_guard lock(mutex_);
      return lent_values_.emplace(values.begin(), values.end()).first->data();
    });
  }

  const SharedEngines own;

 private:
  static constexpr nv::detail::Port no_port = {.dims = invalid_dims};

  int position(int32_t binding, int32_t count) const {
    if (binding < 0 || binding >= count)
      refuse(fmt::format("the engine has no binding {}", binding), fmt::format("stay below {}", count));
    return binding % getNbIOTensors();
  }

  nv::detail::Port described(int index) const {
    const Port& port = own->ports[index];
    return {port.is_input ? nv::TensorIOMode::kINPUT : nv::TensorIOMode::kOUTPUT, to_nv(port.type), port.format,
            to_dims(port.shape), port.is_shape_tensor};
  }

  std::vector<std::string> binding_names_;
  mutable std::mutex mutex_;
  mutable int32_t layer_count_ = -1;
  mutable std::set<std::vector<int32_t>> lent_values_;
};

class Runtime final : public Logging<nv::IRuntime> {
 public:
  Runtime(const Log& log, Release release) : Logging(log), release_(release) {}

  nv::ICudaEngine* deserializeCudaEngine(const void* data, size_t size, nv::IPluginFactory* factory) noexcept override {
    return log().create([&] {
      const LoadOptions options = {.device = current_device(), .logger = log().as_logger()};
      return new_engine(EngineSet::load(Bytes::copy_of(data, data != nullptr ? size : 0), release_, options, factory),
                        log());
    });
  }

  nv::ICudaEngine* deserializeCudaEngine(nv::IStreamReader& reader) noexcept override {
    return log().create([&] {
      std::string bytes, piece(size_t{1} << 20, '\0');
      for (int64_t count = 0; (count = reader.read(piece.data(), std::ssize(piece))) > 0;)
        bytes.append(piece, 0, count);
      return deserializeCudaEngine(bytes.data(), bytes.size(), nullptr);
    });
  }

  nv::ILogger* getLogger() const noexcept override { return log().logger(); }

 private:
  Release release_;
};

}  // namespace

nv::ICudaEngine* new_engine(SharedEngines engines, const Log& log) {
  return new CudaEngine(std::move(engines), log);
}

const SharedEngines& engines_of(const nv::ICudaEngine& engine) {
  return static_cast<const CudaEngine&>(engine).own;
}

nv::IHostMemory* new_host_memory(std::string bytes) {
  return new HostMemory(std::move(bytes));
}

nv::IHostMemory* new_serialized(const EngineSet& engines) {
  size_t size = 0;
  engines.write([&](std::string_view piece) { size += piece.size(); });
  std::string bytes;
  bytes.reserve(size);
  engines.write([&](std::string_view piece) { bytes += piece; });
  return new_host_memory(std::move(bytes));
}

}  // namespace ingot::compat

nvinfer1::IRuntime* nvinfer1::detail::createRuntime(ILogger& logger, int32_t release) noexcept {
  using namespace ingot::compat;
  const Log log(logger);
  return create<Runtime>(log, log, Release{release});
}
