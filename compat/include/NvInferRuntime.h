#pragma once

#include "NvInferRuntimeBase.h"

// Loading and running engines. A binding of release 8 is an input or an output by its position: the inputs come first.

namespace nvinfer1 {

class ICudaEngine;

enum class LayerInformationFormat : int32_t { kONELINE, kJSON };

/// Gives memory for an output once its size is known.
class IOutputAllocator : public detail::Lent {
 public:
  virtual void* reallocateOutput(const char* /*name*/, void* /*current*/, uint64_t /*size*/,
                                 uint64_t /*alignment*/) noexcept {
    return nullptr;
  }
  virtual void* reallocateOutputAsync(const char* name, void* current, uint64_t size, uint64_t alignment,
                                      cudaStream_t /*stream*/) noexcept {
    return reallocateOutput(name, current, size, alignment);
  }
  virtual void notifyShape(const char* name, const Dims& dims) noexcept = 0;
};

/// Runs one inference at a time. Threads that share one take turns.
class IExecutionContext : public detail::Owned {
 public:
  /// Valid while this context lives, even after the engine's own object is gone.
  virtual const ICudaEngine& getEngine() const noexcept = 0;

  virtual bool setInputShape(const char* name, const Dims& dims) noexcept = 0;
  /// A size that depends on data is -1 until a run has found it.
  virtual Dims getTensorShape(const char* name) const noexcept = 0;
  virtual Dims getTensorStrides(const char* name) const noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;
  /// How many inputs still lack a shape, with the first `most` of their names; -1 if the shapes do not fit together.
  virtual int32_t inferShapes(int32_t most, const char** names) noexcept = 0;

  /// Addresses are on the engine's device.
  virtual bool setTensorAddress(const char* name, void* data) noexcept = 0;
  virtual const void* getTensorAddress(const char* name) const noexcept = 0;
  virtual bool setOutputAllocator(const char* name, IOutputAllocator* allocator) noexcept = 0;
  virtual IOutputAllocator* getOutputAllocator(const char* name) const noexcept = 0;
  /// The event is recorded after each later run.
  virtual bool setInputConsumedEvent(cudaEvent_t event) noexcept = 0;

  /// Every profile is the engine's one range, so this only remembers the number.
  virtual bool setOptimizationProfileAsync(int32_t profile, cudaStream_t stream) noexcept = 0;
  virtual int32_t getOptimizationProfile() const noexcept = 0;

  virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;
  /// Runs on the default stream, and blocks.
  virtual bool executeV2(void* const* bindings) noexcept = 0;
  virtual bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept = 0;
  /// In these two, the batch is the size of each dynamic first axis whose input was given no shape.
  virtual bool execute(int32_t batch, void* const* bindings) noexcept = 0;
  virtual bool enqueue(int32_t batch, void* const* bindings, cudaStream_t stream,
                       cudaEvent_t* inputConsumed) noexcept = 0;

  bool setInputTensorAddress(const char* name, const void* data) noexcept {
    return setTensorAddress(name, const_cast<void*>(data));
  }
  bool setOutputTensorAddress(const char* name, void* data) noexcept { return setTensorAddress(name, data); }
  void* getOutputTensorAddress(const char* name) const noexcept { return const_cast<void*>(getTensorAddress(name)); }
  bool setOptimizationProfile(int32_t profile) noexcept { return setOptimizationProfileAsync(profile, nullptr); }
  /// An input that holds a shape is read from the device when the run starts.
  bool allInputShapesSpecified() const noexcept { return true; }
  bool setBindingDimensions(int32_t binding, const Dims& dims) noexcept;
  Dims getBindingDimensions(int32_t binding) const noexcept;
};

/// A layer is a step of the plan. Each text lasts until the next call.
class IEngineInspector : public detail::Owned {
 public:
  virtual const char* getEngineInformation(LayerInformationFormat format) const noexcept = 0;
  virtual const char* getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept = 0;
  /// Layers are described at the shapes that they were tuned for, whatever the context.
  bool setExecutionContext(const IExecutionContext* /*context*/) noexcept { return true; }
};

/// Every method is thread-safe.
class ICudaEngine : public detail::Owned {
 public:
  virtual IExecutionContext* createExecutionContext() noexcept = 0;
  virtual IHostMemory* serialize() const noexcept = 0;

  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual const char* getIOTensorName(int32_t index) const noexcept = 0;
  /// `kNONE` for any other name, and nothing is logged.
  virtual TensorIOMode getTensorIOMode(const char* name) const noexcept = 0;
  virtual DataType getTensorDataType(const char* name) const noexcept = 0;
  virtual Dims getTensorShape(const char* name) const noexcept = 0;
  /// Every profile is the one range that covers those of the build.
  virtual Dims getProfileShape(const char* name, int32_t profile, OptProfileSelector select) const noexcept = 0;
  /// -1 for any other name.
  virtual int32_t getBindingIndex(const char* name) const noexcept = 0;

  virtual int32_t getNbLayers() const noexcept = 0;
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;

  int32_t getNbOptimizationProfiles() const noexcept { return 1; }
  TensorFormat getTensorFormat(const char* /*name*/, int32_t /*profile*/ = 0) const noexcept {
    return TensorFormat::kLINEAR;
  }
  TensorLocation getTensorLocation(const char* /*name*/) const noexcept { return TensorLocation::kDEVICE; }
  int32_t getTensorVectorizedDim(const char* /*name*/, int32_t /*profile*/ = 0) const noexcept { return -1; }
  int32_t getTensorComponentsPerElement(const char* /*name*/, int32_t /*profile*/ = 0) const noexcept { return 1; }
  bool isShapeInferenceIO(const char* /*name*/) const noexcept { return false; }
  bool hasImplicitBatchDimension() const noexcept { return false; }
  /// The batch is part of each shape, so a program that multiplies by this gets the right size.
  int32_t getMaxBatchSize() const noexcept { return 1; }

  int32_t getNbBindings() const noexcept { return getNbIOTensors(); }
  const char* getBindingName(int32_t binding) const noexcept { return getIOTensorName(binding); }
  bool bindingIsInput(int32_t binding) const noexcept {
    return getTensorIOMode(getBindingName(binding)) == TensorIOMode::kINPUT;
  }
  DataType getBindingDataType(int32_t binding) const noexcept { return getTensorDataType(getBindingName(binding)); }
  Dims getBindingDimensions(int32_t binding) const noexcept { return getTensorShape(getBindingName(binding)); }
  Dims getProfileDimensions(int32_t binding, int32_t profile, OptProfileSelector select) const noexcept {
    return getProfileShape(getBindingName(binding), profile, select);
  }
  TensorFormat getBindingFormat(int32_t /*binding*/) const noexcept { return TensorFormat::kLINEAR; }
  int32_t getBindingVectorizedDim(int32_t /*binding*/) const noexcept { return -1; }
  int32_t getBindingComponentsPerElement(int32_t /*binding*/) const noexcept { return 1; }
  bool isShapeBinding(int32_t /*binding*/) const noexcept { return false; }
};

inline bool IExecutionContext::setBindingDimensions(int32_t binding, const Dims& dims) noexcept {
  return setInputShape(getEngine().getBindingName(binding), dims);
}

inline Dims IExecutionContext::getBindingDimensions(int32_t binding) const noexcept {
  return getTensorShape(getEngine().getBindingName(binding));
}

class IRuntime : public detail::Owned {
 public:
  /// On the calling thread's current GPU, or on the CPU if INGOT_DEVICE is "cpu". The bytes are copied.
  virtual ICudaEngine* deserializeCudaEngine(const void* data, std::size_t size) noexcept = 0;

  /// Release 8 took a plugin factory here, which had to be null.
  ICudaEngine* deserializeCudaEngine(const void* data, std::size_t size, std::nullptr_t) noexcept {
    return deserializeCudaEngine(data, size);
  }
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }
  int32_t getNbDLACores() const noexcept { return 0; }
};

TENSORRTAPI IRuntime* createInferRuntime(ILogger& logger) noexcept;

}  // namespace nvinfer1
