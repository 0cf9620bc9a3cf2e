#include "compat/nvinfer/engine.h"

#include <algorithm>

#include "compat/nvinfer/cuda_calls.h"
#include "compat/nvinfer/plugins.h"

namespace ingot::compat {
namespace {

class HostMemory final : public nv::IHostMemory {
 public:
  explicit HostMemory(std::vector<std::byte> bytes) : bytes_(std::move(bytes)) {}

  void* data() const noexcept override { return bytes_.data(); }
  size_t size() const noexcept override { return bytes_.size(); }
  nv::DataType type() const noexcept override { return nv::DataType::kINT8; }

 private:
  mutable std::vector<std::byte> bytes_;
};

class CudaEngine final : public nv::ICudaEngine {
 public:
  explicit CudaEngine(SharedEngine state) : state_(std::move(state)) {}

  nv::IExecutionContext* createExecutionContext() noexcept override {
    return log().create([&] { return new_context(state_); });
  }
  nv::IHostMemory* serialize() const noexcept override {
    return log().create([&] { return new_serialized(state_->engine); });
  }
  nv::IEngineInspector* createEngineInspector() const noexcept override {
    return log().create([&] { return new_inspector(*state_); });
  }
  int32_t getNbLayers() const noexcept override {
    return log().attempt(-1, [&] { return state_->layer_count(); });
  }

  int32_t getNbIOTensors() const noexcept override { return static_cast<int32_t>(state_->tensors.size()); }
  int32_t getBindingIndex(const char* name) const noexcept override { return state_->find(name); }

  const char* getIOTensorName(int32_t index) const noexcept override {
    return log().create([&] {
      if (index >= 0 && index < getNbIOTensors()) return state_->tensors[index].name.c_str();
      refuse("the engine has no binding " + std::to_string(index), "stay below getNbIOTensors()");
    });
  }

  nv::TensorIOMode getTensorIOMode(const char* name) const noexcept override {
    const int index = state_->find(name);
    if (index < 0) return nv::TensorIOMode::kNONE;
    return state_->is_input(index) ? nv::TensorIOMode::kINPUT : nv::TensorIOMode::kOUTPUT;
  }

  nv::DataType getTensorDataType(const char* name) const noexcept override {
    return log().attempt(nv::DataType::kFLOAT, [&] { return to_nv(tensor(name).type); });
  }

  nv::Dims getTensorShape(const char* name) const noexcept override {
    return log().attempt(invalid_dims, [&] { return to_dims(declared_shape(tensor(name))); });
  }

  nv::Dims getProfileShape(const char* name, int32_t /*profile*/,
                           nv::OptProfileSelector select) const noexcept override {
    return log().attempt(invalid_dims, [&] {
      const auto range = state_->ranges.find(tensor(name).name);
      if (range != state_->ranges.end()) return to_dims(select_shape(range->second, select));
      refuse(quoted(name) + " is no input with a range", "build the engine with a profile for each dynamic input");
    });
  }

 private:
  const Log& log() const { return state_->log; }
  const TensorInfo& tensor(const char* name) const { return state_->tensors[state_->index_of(name)]; }

  SharedEngine state_;
};

class Runtime final : public nv::IRuntime {
 public:
  explicit Runtime(nv::ILogger& logger) : log_(logger) {}

  nv::ICudaEngine* deserializeCudaEngine(const void* data, size_t size) noexcept override {
    return log_.create([&] {
      const LoadOptions options = {
          .device = current_device(), .logger = log_.as_logger(), .plugins = registered_plugins()};
      return new_engine(std::make_shared<EngineState>(Engine::from_bytes(data, size, options), log_));
    });
  }

 private:
  Log log_;
};

}  // namespace

EngineState::EngineState(const Engine& engine, Log log)
    : engine(engine), log(std::move(log)), tensors(engine.inputs()), ranges(engine.shape_ranges()) {
  tensors.insert(tensors.end(), engine.outputs().begin(), engine.outputs().end());
  // Throws for a type or rank that TensorRT cannot express, since the program would size its buffers wrongly.
  for (const TensorInfo& tensor : tensors) {
    to_nv(tensor.type);
    to_dims(declared_shape(tensor));
  }
}

int EngineState::find(const char* name) const {
  const auto found =
      name == nullptr ? tensors.end() : std::ranges::find(tensors, std::string_view(name), &TensorInfo::name);
  return found == tensors.end() ? -1 : static_cast<int>(found - tensors.begin());
}

int EngineState::index_of(const char* name) const {
  if (const int index = find(name); index >= 0) return index;
  std::string names;
  for (const TensorInfo& tensor : tensors) names += (names.empty() ? "" : ", ") + quoted(tensor.name.c_str());
  refuse("the engine has no input or output " + quoted(name), "name one of " + names);
}

nv::ICudaEngine* new_engine(SharedEngine state) {
  return new CudaEngine(std::move(state));
}

nv::IHostMemory* new_serialized(const Engine& engine) {
  return new HostMemory(engine.to_bytes());
}

}  // namespace ingot::compat

nvinfer1::IRuntime* nvinfer1::createInferRuntime(ILogger& logger) noexcept {
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): `create` catches it.
  return ingot::compat::Log().create([&] { return new ingot::compat::Runtime(logger); });
}

int32_t getInferLibVersion() noexcept {
  return NV_TENSORRT_VERSION;
}
