#pragma once

#include "NvInferRuntimePlugin.h"

// Loading and running engines. A binding is an input or an output by its position. The inputs come first, and all are
// repeated for each further profile.

namespace nvinfer1 {

class ICudaEngine;

enum class LayerInformationFormat : int32_t { kONELINE, kJSON };
enum class ProfilingVerbosity : int32_t { kLAYER_NAMES_ONLY, kNONE, kDETAILED, kDEFAULT = 0, kVERBOSE = 2 };
enum class ExecutionContextAllocationStrategy : int32_t { kSTATIC, kON_PROFILE_CHANGE, kUSER_MANAGED };
enum class EngineCapability : int32_t { kSTANDARD, kSAFETY, kDLA_STANDALONE, kDEFAULT = 0 };
enum class TacticSource : int32_t { kCUBLAS, kCUBLAS_LT, kCUDNN, kEDGE_MASK_CONVOLUTIONS, kJIT_CONVOLUTIONS };
enum class TempfileControlFlag : int32_t { kALLOW_IN_MEMORY_FILES, kALLOW_TEMPORARY_FILES };
using TacticSources = uint32_t;
using TempfileControlFlags = uint32_t;

INGOT_ENUM_MAX(TacticSource, kJIT_CONVOLUTIONS)
INGOT_ENUM_MAX(TempfileControlFlag, kALLOW_TEMPORARY_FILES)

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

 private:
  friend struct detail::Access;
  virtual void ingotNotify(const char* name, const Dims64& dims) { notifyShape(name, detail::narrow(dims)); }
};

/// A layer is a step of the plan. Each is timed alone, so a run with a profiler blocks, and takes much longer.
class IProfiler : public detail::Lent {
 public:
  virtual void reportLayerTime(const char* layerName, float ms) INGOT_NOEXCEPT = 0;
};

class IStreamReader {
 public:
  /// How many bytes it gave; 0 at the end.
  virtual int64_t read(void* destination, int64_t bytes) = 0;
  virtual ~IStreamReader() = default;
};

namespace detail {

/// An input or an output of an engine. For an unknown name, `mode` is kNONE.
struct Port {
  TensorIOMode mode;
  DataType type;
  TensorFormat format;
  Dims64 dims;
  bool isShape;
};

}  // namespace detail

/// Runs one inference at a time. Threads that share one take turns.
class IExecutionContext : public detail::Recording {
 public:
  /// Valid while this context lives, even after the engine's own object is gone.
  virtual const ICudaEngine& getEngine() const noexcept = 0;
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;

  virtual bool setInputShape(const char* name, const Dims64& dims) noexcept = 0;
  /// A size that depends on data is -1 until a run has found it.
  Dims getTensorShape(const char* name) const noexcept { return detail::narrow(shapeOf(name)); }
  Dims getTensorStrides(const char* name) const noexcept { return detail::narrow(stridesOf(name)); }
  /// -1 where the size depends on data.
  virtual int64_t getMaxOutputSize(const char* name) const noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;
  virtual bool allInputShapesSpecified() const noexcept = 0;
  /// How many inputs still lack a shape, with the first `most` of their names; -1 if the shapes do not fit together.
  virtual int32_t inferShapes(int32_t most, const char** names) noexcept = 0;

  /// Addresses are on the engine's device, but that of a shape tensor is on the host.
  virtual bool setTensorAddress(const char* name, void* data) noexcept = 0;
  virtual const void* getTensorAddress(const char* name) const noexcept = 0;
  virtual bool setOutputAllocator(const char* name, IOutputAllocator* allocator) noexcept = 0;
  virtual IOutputAllocator* getOutputAllocator(const char* name) const noexcept = 0;
  /// The event is recorded after each later run.
  virtual bool setInputConsumedEvent(cudaEvent_t event) noexcept = 0;
  virtual cudaEvent_t getInputConsumedEvent() const noexcept = 0;

  /// Any number of contexts may use one profile. After a change, dynamic inputs need their shapes again.
  virtual bool setOptimizationProfileAsync(int32_t profile, cudaStream_t stream) noexcept = 0;
  virtual int32_t getOptimizationProfile() const noexcept = 0;

  /// Where the runs keep their activations. Contexts that never run at once may share it.
  virtual void setDeviceMemoryV2(void* memory, int64_t bytes) noexcept = 0;
  /// Of `ICudaEngine::getDeviceMemorySize()` bytes, or of what `updateDeviceMemorySizeForShapes` last gave.
  virtual void setDeviceMemory(void* memory) noexcept = 0;
  virtual std::size_t updateDeviceMemorySizeForShapes() noexcept = 0;

  virtual void setProfiler(IProfiler* profiler) noexcept = 0;
  virtual IProfiler* getProfiler() const noexcept = 0;
  /// If false, the last run's times wait for `reportToProfiler`.
  virtual void setEnqueueEmitsProfile(bool emits) noexcept = 0;
  virtual bool getEnqueueEmitsProfile() const noexcept = 0;
  virtual bool reportToProfiler() const noexcept = 0;

  virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;
  /// Ingot's own: waits for the runs, and logs an error that one of them met. Deleting the context does the same.
  virtual bool synchronize() noexcept = 0;
  /// Runs on the default stream, and blocks.
  bool executeV2(void* const* bindings) noexcept { return launch(nullptr, bindings, nullptr, nullptr, true); }

  bool setInputTensorAddress(const char* name, const void* data) noexcept {
    return setTensorAddress(name, const_cast<void*>(data));
  }
  bool setOutputTensorAddress(const char* name, void* data) noexcept { return setTensorAddress(name, data); }
  void* getOutputTensorAddress(const char* name) const noexcept { return const_cast<void*>(getTensorAddress(name)); }

  // These cannot change a result, and have no effect.
  void setDebugSync(bool /*sync*/) noexcept {}
  bool setNvtxVerbosity(ProfilingVerbosity /*verbosity*/) noexcept { return true; }
  void setPersistentCacheLimit(std::size_t /*bytes*/) noexcept {}
  void setAuxStreams(cudaStream_t* /*streams*/, int32_t /*count*/) noexcept {}

#if INGOT_UNTIL(8)
  bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept {
    return launch(nullptr, bindings, stream, inputConsumed, false);
  }
  /// With an explicit batch, `batch` sizes each dynamic first axis whose input was given no shape.
  bool enqueue(int32_t batch, void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept {
    return launch(&batch, bindings, stream, inputConsumed, false);
  }
  bool execute(int32_t batch, void* const* bindings) noexcept {
    return launch(&batch, bindings, nullptr, nullptr, true);
  }
  bool setOptimizationProfile(int32_t profile) noexcept { return setOptimizationProfileAsync(profile, nullptr); }
  bool setBindingDimensions(int32_t binding, const Dims& dims) noexcept { return setInputShape(nameOf(binding), dims); }
  Dims getBindingDimensions(int32_t binding) const noexcept { return getTensorShape(nameOf(binding)); }
  Dims getStrides(int32_t binding) const noexcept { return getTensorStrides(nameOf(binding)); }
  /// The values are copied.
  bool setInputShapeBinding(int32_t binding, const int32_t* values) noexcept {
    return setShapeValues(nameOf(binding), values);
  }
#endif

 protected:
  virtual Dims64 shapeOf(const char* name) const noexcept = 0;
  virtual Dims64 stridesOf(const char* name) const noexcept = 0;
  virtual const char* nameOf(int32_t binding) const noexcept = 0;
  virtual bool setShapeValues(const char* name, const int32_t* values) noexcept = 0;
  virtual bool launch(const int32_t* batch, void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed,
                      bool waits) noexcept = 0;
};

/// A layer is a step of the first profile's plan. Each text lasts until the next call.
class IEngineInspector : public detail::Recording {
 public:
  virtual const char* getEngineInformation(LayerInformationFormat format) const noexcept = 0;
  virtual const char* getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept = 0;
  /// Layers are described at the shapes that they were tuned for, whatever the context.
  bool setExecutionContext(const IExecutionContext* /*context*/) noexcept { return true; }
};

/// Every method is thread-safe.
class ICudaEngine : public detail::Recording {
 public:
  virtual IExecutionContext* createExecutionContext(
      ExecutionContextAllocationStrategy strategy = ExecutionContextAllocationStrategy::kSTATIC) noexcept = 0;
  virtual IHostMemory* serialize() const noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;

  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual const char* getIOTensorName(int32_t index) const noexcept = 0;
  /// `kNONE` for any other name, and nothing is logged.
  virtual TensorIOMode getTensorIOMode(const char* name) const noexcept = 0;
  DataType getTensorDataType(const char* name) const noexcept { return port(name).type; }
  Dims getTensorShape(const char* name) const noexcept { return detail::narrow(port(name).dims); }
  TensorFormat getTensorFormat(const char* name, int32_t /*profile*/ = 0) const noexcept { return port(name).format; }
  const char* getTensorFormatDesc(const char* name, int32_t /*profile*/ = 0) const noexcept {
    return port(name).format == TensorFormat::kLINEAR ? "Row major linear" : "Channel major";
  }
  bool isShapeInferenceIO(const char* name) const noexcept { return port(name).isShape; }
  TensorLocation getTensorLocation(const char* name) const noexcept {
    return isShapeInferenceIO(name) ? TensorLocation::kHOST : TensorLocation::kDEVICE;
  }
  int32_t getTensorVectorizedDim(const char* /*name*/, int32_t /*profile*/ = 0) const noexcept { return -1; }
  int32_t getTensorComponentsPerElement(const char* /*name*/, int32_t /*profile*/ = 0) const noexcept { return 1; }
  virtual int32_t getTensorBytesPerComponent(const char* name, int32_t profile = 0) const noexcept = 0;

  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  Dims getProfileShape(const char* name, int32_t profile, OptProfileSelector select) const noexcept {
    return detail::narrow(profileShape(name, profile, select));
  }
  virtual const int32_t* getProfileTensorValues(const char* name, int32_t profile,
                                                OptProfileSelector select) const noexcept = 0;

  /// What a context needs for the activations of the largest inputs.
  virtual std::size_t getDeviceMemorySizeForProfile(int32_t profile) const noexcept = 0;
  std::size_t getDeviceMemorySize() const noexcept {
    std::size_t most = 0;
    for (int32_t profile = 0; profile < getNbOptimizationProfiles(); ++profile) {
      const std::size_t bytes = getDeviceMemorySizeForProfile(profile);
      most = bytes > most ? bytes : most;
    }
    return most;
  }
  int64_t getDeviceMemorySizeV2() const noexcept { return static_cast<int64_t>(getDeviceMemorySize()); }
  int64_t getDeviceMemorySizeForProfileV2(int32_t profile) const noexcept {
    return static_cast<int64_t>(getDeviceMemorySizeForProfile(profile));
  }
  IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept {
    return createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED);
  }

  bool hasImplicitBatchDimension() const noexcept { return implicitBatch() > 0; }
  /// Every engine holds its source, so this needs no builder flag.
  bool isRefittable() const noexcept { return true; }
  ProfilingVerbosity getProfilingVerbosity() const noexcept { return ProfilingVerbosity::kDETAILED; }
  EngineCapability getEngineCapability() const noexcept { return EngineCapability::kSTANDARD; }
  int32_t getNbAuxStreams() const noexcept { return 0; }

#if INGOT_UNTIL(8)
  /// 1 where the batch is part of each shape.
  int32_t getMaxBatchSize() const noexcept { return hasImplicitBatchDimension() ? implicitBatch() : 1; }
  std::size_t getWorkspaceSize() const noexcept { return getDeviceMemorySize(); }
  int32_t getNbBindings() const noexcept { return getNbIOTensors() * getNbOptimizationProfiles(); }
  /// -1 for any other name.
  int32_t getBindingIndex(const char* name) const noexcept { return bindingIndex(name); }
  /// Like "x [profile 1]" after the first profile.
  const char* getBindingName(int32_t binding) const noexcept { return bindingName(binding); }
  bool bindingIsInput(int32_t binding) const noexcept { return portAt(binding).mode == TensorIOMode::kINPUT; }
  DataType getBindingDataType(int32_t binding) const noexcept { return portAt(binding).type; }
  Dims getBindingDimensions(int32_t binding) const noexcept { return detail::narrow(portAt(binding).dims); }
  TensorFormat getBindingFormat(int32_t binding) const noexcept { return portAt(binding).format; }
  const char* getBindingFormatDesc(int32_t binding) const noexcept { return getTensorFormatDesc(tensorAt(binding)); }
  TensorLocation getLocation(int32_t binding) const noexcept { return getTensorLocation(tensorAt(binding)); }
  int32_t getBindingVectorizedDim(int32_t /*binding*/) const noexcept { return -1; }
  int32_t getBindingComponentsPerElement(int32_t /*binding*/) const noexcept { return 1; }
  int32_t getBindingBytesPerComponent(int32_t binding) const noexcept {
    return getTensorBytesPerComponent(tensorAt(binding));
  }
  bool isShapeBinding(int32_t binding) const noexcept { return portAt(binding).isShape; }
  bool isExecutionBinding(int32_t binding) const noexcept { return !isShapeBinding(binding); }
  Dims getProfileDimensions(int32_t binding, int32_t profile, OptProfileSelector select) const noexcept {
    return getProfileShape(tensorAt(binding), profile, select);
  }
  const int32_t* getProfileShapeValues(int32_t profile, int32_t binding, OptProfileSelector select) const noexcept {
    return getProfileTensorValues(tensorAt(binding), profile, select);
  }
#endif

 protected:
  virtual detail::Port port(const char* name) const noexcept = 0;
  virtual detail::Port portAt(int32_t binding) const noexcept = 0;
  virtual const char* tensorAt(int32_t binding) const noexcept = 0;
  virtual const char* bindingName(int32_t binding) const noexcept = 0;
  virtual int32_t bindingIndex(const char* name) const noexcept = 0;
  virtual Dims64 profileShape(const char* name, int32_t profile, OptProfileSelector select) const noexcept = 0;
  /// The largest implicit batch, or 0.
  virtual int32_t implicitBatch() const noexcept = 0;
};

/// Gives an engine other weights, and keeps its tactics. Its contexts use them from their next run on.
class IRefitter : public detail::Recording {
 public:
  /// The values are copied.
  virtual bool setWeights(const char* layer, WeightsRole role, Weights weights) noexcept = 0;
  virtual bool setNamedWeights(const char* name, Weights weights,
                               TensorLocation location = TensorLocation::kHOST) noexcept = 0;
  virtual bool unsetNamedWeights(const char* name) noexcept = 0;
  /// The type and the count, without values.
  virtual Weights getWeightsPrototype(const char* name) const noexcept = 0;
  /// These return how many there are, and fill in up to `size`.
  virtual int32_t getAll(int32_t size, const char** layers, WeightsRole* roles) noexcept = 0;
  virtual int32_t getAllWeights(int32_t size, const char** names) noexcept = 0;
  virtual bool refitCudaEngine() noexcept = 0;

  bool refitCudaEngineAsync(cudaStream_t /*stream*/) noexcept { return refitCudaEngine(); }
  // The engine keeps the weights that are not given, so none is ever missing.
  int32_t getMissing(int32_t /*size*/, const char** /*layers*/, WeightsRole* /*roles*/) noexcept { return 0; }
  int32_t getMissingWeights(int32_t /*size*/, const char** /*names*/) noexcept { return 0; }
};

class IRuntime : public detail::Recording {
 public:
  /// On the calling thread's current GPU, or on the CPU if INGOT_DEVICE is "cpu". The bytes are copied.
  /// The factory makes the engine's `IPlugin` objects.
  virtual ICudaEngine* deserializeCudaEngine(const void* data, std::size_t size,
                                             IPluginFactory* factory = nullptr) noexcept = 0;
  virtual ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;

  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }
  int32_t getNbDLACores() const noexcept { return 0; }
  int32_t getDLACore() const noexcept { return -1; }

  // These have no effect: no engine has layers for a DLA or host code, and none needs temporary files.
  void setDLACore(int32_t /*core*/) noexcept {}
  void setEngineHostCodeAllowed(bool /*allowed*/) noexcept {}
  void setTempfileControlFlags(TempfileControlFlags /*flags*/) noexcept {}
  void setTemporaryDirectory(const char* /*path*/) noexcept {}
  bool setMaxThreads(int32_t /*count*/) noexcept { return true; }
};

namespace detail {
TENSORRTAPI IRuntime* createRuntime(ILogger& logger, int32_t release) noexcept;
}  // namespace detail

static inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
  return detail::createRuntime(logger, INGOT_TENSORRT);
}

TENSORRTAPI IRefitter* createInferRefitter(ICudaEngine& engine, ILogger& logger) noexcept;

}  // namespace nvinfer1
