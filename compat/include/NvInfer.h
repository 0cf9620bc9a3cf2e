#pragma once

#include "nvinfer_detail/network.h"

// Building engines.

namespace nvinfer1 {

/// Its builder owns it, and so does each configuration that it was given to.
class IOptimizationProfile {
 public:
  virtual bool setDimensions(const char* input, OptProfileSelector select, const Dims64& dims) noexcept = 0;
  Dims getDimensions(const char* input, OptProfileSelector select) const noexcept {
    return detail::narrow(dimensions(input, select));
  }
  /// Makes the input a shape tensor, whose values are read on the host. None may be negative.
  virtual bool setShapeValues(const char* input, OptProfileSelector select, const int32_t* values,
                              int32_t count) noexcept = 0;
  virtual int32_t getNbShapeValues(const char* input) const noexcept = 0;
  virtual const int32_t* getShapeValues(const char* input, OptProfileSelector select) const noexcept = 0;
  virtual bool isValid() const noexcept = 0;

  bool setExtraMemoryTarget(float /*share*/) noexcept { return true; }

 protected:
  ~IOptimizationProfile() = default;
  virtual Dims64 dimensions(const char* input, OptProfileSelector select) const noexcept = 0;
};

#if INGOT_UNTIL(10)
enum class CalibrationAlgoType : int32_t {
  kLEGACY_CALIBRATION,
  kENTROPY_CALIBRATION,
  kENTROPY_CALIBRATION_2,
  kMINMAX_CALIBRATION,
};

/// Gives batches for int8, unless it has a cache. The cache is TensorRT's, and may come from there.
class IInt8Calibrator : public detail::Lent {
 public:
  /// Used only where no profile gives a dynamic first axis its size.
  virtual int32_t getBatchSize() const INGOT_NOEXCEPT = 0;
  /// Sets an address on the device for each input, in the opt shapes of the calibration profile, or of the first.
  virtual bool getBatch(void* bindings[], const char* names[], int32_t count) INGOT_NOEXCEPT = 0;
  virtual const void* readCalibrationCache(std::size_t& length) INGOT_NOEXCEPT = 0;
  virtual void writeCalibrationCache(const void* cache, std::size_t length) INGOT_NOEXCEPT = 0;
  virtual CalibrationAlgoType getAlgorithm() INGOT_NOEXCEPT = 0;
};

class IInt8EntropyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() INGOT_NOEXCEPT override { return CalibrationAlgoType::kENTROPY_CALIBRATION; }
};

class IInt8EntropyCalibrator2 : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() INGOT_NOEXCEPT override { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
};

class IInt8MinMaxCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() INGOT_NOEXCEPT override { return CalibrationAlgoType::kMINMAX_CALIBRATION; }
};

/// Calibrates to its quantile. Its cutoff and its histogram cache are not used.
class IInt8LegacyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() INGOT_NOEXCEPT override { return CalibrationAlgoType::kLEGACY_CALIBRATION; }
  virtual double getQuantile() const INGOT_NOEXCEPT = 0;
  virtual double getRegressionCutoff() const INGOT_NOEXCEPT = 0;
  virtual const void* readHistogramCache(std::size_t& length) INGOT_NOEXCEPT = 0;
  virtual void writeHistogramCache(const void* cache, std::size_t length) INGOT_NOEXCEPT = 0;
};
#else
class IInt8Calibrator;
#endif

class IProgressMonitor : public detail::Lent {
 public:
  virtual void phaseStart(const char* phase, const char* parent, int32_t steps) noexcept = 0;
  /// False cancels the build.
  virtual bool stepComplete(const char* phase, int32_t step) noexcept = 0;
  virtual void phaseFinish(const char* phase) noexcept = 0;
};

/// Holds one of Ingot's timing caches. Any other content, such as TensorRT's, counts as empty.
class ITimingCache : public detail::Owned {
 public:
  virtual IHostMemory* serialize() const noexcept = 0;
  virtual bool combine(const ITimingCache& other, bool ignoresMismatch) noexcept = 0;
  virtual bool reset() noexcept = 0;
};

/// The precisions, the constraints, `kGPU_FALLBACK` and `kDISABLE_TIMING_CACHE` take effect, and `kSAFETY_SCOPE` is
/// refused. The others cannot change results; a build logs each.
enum class BuilderFlag : int32_t {
#if INGOT_UNTIL(10)
  kFP16 = 0,
  kINT8 = 1,
  kOBEY_PRECISION_CONSTRAINTS = 9,
  kPREFER_PRECISION_CONSTRAINTS = 10,
  kFP8 = 15,
  kBF16 = 17,
#endif
#if INGOT_UNTIL(8)
  kSTRICT_TYPES = 30,
  kENABLE_TACTIC_HEURISTIC = 31,
#endif
  kDEBUG = 2,
  kGPU_FALLBACK,
  kREFIT,
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kSAFETY_SCOPE,
  kDIRECT_IO = 11,
  kREJECT_EMPTY_ALGORITHMS,
  kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME,
  kDISABLE_COMPILATION_CACHE = 18,
  kSTRIP_PLAN,
  kREFIT_IDENTICAL,
  kREFIT_INDIVIDUAL = 23,
};

/// A bit for each flag.
using BuilderFlags = uint32_t;

enum class MemoryPoolType : int32_t {
  kWORKSPACE,
  kDLA_MANAGED_SRAM,
  kDLA_LOCAL_DRAM,
  kDLA_GLOBAL_DRAM,
  kTACTIC_DRAM,
  kTACTIC_SHARED_MEMORY
};
enum class HardwareCompatibilityLevel : int32_t { kNONE, kAMPERE_PLUS, kSAME_COMPUTE_CAPABILITY };
enum class PreviewFeature : int32_t {
  kFASTER_DYNAMIC_SHAPES_0805,
  kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805,
  kPROFILE_SHARING_0806
};

/// Declares a setter and a getter for a field.
#define INGOT_FIELD(Type, Name, field)  \
  bool set##Name(Type value) noexcept { \
    return (field) = value, true;       \
  }                                     \
  Type get##Name() const noexcept {     \
    return field;                       \
  }

class IBuilderConfig : public detail::Owned {
 public:
  /// At first, `kTF32` alone.
  INGOT_FIELD(BuilderFlags, Flags, flags_)
  void setFlag(BuilderFlag flag) noexcept { flags_ |= detail::bit(flag); }
  void clearFlag(BuilderFlag flag) noexcept { flags_ &= ~detail::bit(flag); }
  bool getFlag(BuilderFlag flag) const noexcept { return (flags_ & detail::bit(flag)) != 0; }
  /// 0 skips tuning, and the others tune in full.
  INGOT_FIELD(int32_t, BuilderOptimizationLevel, level_)
  /// Without `kCUBLAS_LT` or `kCUDNN`, that library's tactics are excluded.
  INGOT_FIELD(TacticSources, TacticSources, sources_)
  /// A build fails for any but `kSTANDARD`.
  INGOT_FIELD(EngineCapability, EngineCapability, capability_)
  /// Only the workspace has a limit.
  virtual void setMemoryPoolLimit(MemoryPoolType pool, std::size_t bytes) noexcept = 0;
  virtual std::size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept = 0;

  /// Returns its number, or -1. Each is built and tuned on its own. With none, any size is accepted.
  virtual int32_t addOptimizationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual const IOptimizationProfile* getCalibrationProfile() noexcept = 0;
  virtual void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept = 0;
  virtual IInt8Calibrator* getInt8Calibrator() const noexcept = 0;
  virtual void setProgressMonitor(IProgressMonitor* monitor) noexcept = 0;
  virtual IProgressMonitor* getProgressMonitor() const noexcept = 0;

  virtual ITimingCache* createTimingCache(const void* data, std::size_t size) const noexcept = 0;
  /// Builds use it, and add to it, in place of the file in the user's cache folder.
  virtual bool setTimingCache(const ITimingCache& cache, bool ignoresMismatch) noexcept = 0;
  virtual const ITimingCache* getTimingCache() const noexcept = 0;

  // There is no DLA: a build that asks for one fails, unless `kGPU_FALLBACK` is set.
  INGOT_FIELD(DeviceType, DefaultDeviceType, device_)
  INGOT_FIELD(int32_t, DLACore, core_)
  virtual void setDeviceType(const ILayer* layer, DeviceType type) noexcept = 0;
  virtual DeviceType getDeviceType(const ILayer* layer) const noexcept = 0;
  bool canRunOnDLA(const ILayer* /*layer*/) const noexcept { return false; }

  // These have no effect: Ingot tunes in its own way, and every engine is fully described and opens on any GPU.
  INGOT_FIELD(cudaStream_t, ProfileStream, stream_)
  INGOT_FIELD(int32_t, AvgTimingIterations, iterations_)
  INGOT_FIELD(int32_t, MaxAuxStreams, auxiliaries_)
  INGOT_FIELD(ProfilingVerbosity, ProfilingVerbosity, verbosity_)
  INGOT_FIELD(HardwareCompatibilityLevel, HardwareCompatibilityLevel, compatibility_)
  void setPreviewFeature(PreviewFeature /*feature*/, bool /*enabled*/) noexcept {}
  bool getPreviewFeature(PreviewFeature /*feature*/) const noexcept { return false; }

#if INGOT_UNTIL(8)
  void setMinTimingIterations(int32_t /*count*/) noexcept {}
  void setMaxWorkspaceSize(std::size_t bytes) noexcept { setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, bytes); }
  std::size_t getMaxWorkspaceSize() const noexcept { return getMemoryPoolLimit(MemoryPoolType::kWORKSPACE); }
#endif

 private:
  BuilderFlags flags_ = detail::bit(BuilderFlag::kTF32);
  int32_t level_ = 3;
  TacticSources sources_ = 0x1F;
  EngineCapability capability_ = EngineCapability::kSTANDARD;
  DeviceType device_ = DeviceType::kGPU;
  int32_t core_ = -1;
  cudaStream_t stream_ = nullptr;
  int32_t iterations_ = 1;
  int32_t auxiliaries_ = -1;
  ProfilingVerbosity verbosity_ = ProfilingVerbosity::kLAYER_NAMES_ONLY;
  HardwareCompatibilityLevel compatibility_ = HardwareCompatibilityLevel::kNONE;
};

/// Builds for the calling thread's current GPU, or for the CPU if INGOT_DEVICE is "cpu".
class IBuilder : public detail::Recording {
 public:
  /// Up to release 8, the batch is implicit unless the flags say otherwise.
  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
  virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;

  /// True on a GPU.
  virtual bool platformHasFastFp16() const noexcept = 0;
  bool platformHasFastInt8() const noexcept { return true; }
  bool platformHasTf32() const noexcept { return platformHasFastFp16(); }
  int32_t getNbDLACores() const noexcept { return 0; }
  int32_t getMaxDLABatchSize() const noexcept { return 0; }
  bool setMaxThreads(int32_t /*count*/) noexcept { return true; }
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }

#if INGOT_UNTIL(8)
  /// Of an implicit batch. The engine is tuned for it.
  INGOT_FIELD(int32_t, MaxBatchSize, maxBatch_)
#endif

#if INGOT_UNTIL(7)
  // Before release 6 the builder was its own configuration.
  INetworkDefinition* createNetwork() noexcept { return createNetworkV2(0); }
  ICudaEngine* buildCudaEngine(INetworkDefinition& network) noexcept { return buildEngineWithConfig(network, own()); }
  void setMaxWorkspaceSize(std::size_t bytes) noexcept { own().setMaxWorkspaceSize(bytes); }
  std::size_t getMaxWorkspaceSize() const noexcept { return own().getMaxWorkspaceSize(); }
  void setFp16Mode(bool on) noexcept { setMode(BuilderFlag::kFP16, on); }
  bool getFp16Mode() const noexcept { return own().getFlag(BuilderFlag::kFP16); }
  void setHalf2Mode(bool on) noexcept { setFp16Mode(on); }
  bool getHalf2Mode() const noexcept { return getFp16Mode(); }
  void setInt8Mode(bool on) noexcept { setMode(BuilderFlag::kINT8, on); }
  bool getInt8Mode() const noexcept { return own().getFlag(BuilderFlag::kINT8); }
  void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept { own().setInt8Calibrator(calibrator); }
  void setStrictTypeConstraints(bool on) noexcept { setMode(BuilderFlag::kSTRICT_TYPES, on); }
  void setRefittable(bool on) noexcept { setMode(BuilderFlag::kREFIT, on); }
  void setDebugSync(bool on) noexcept { setMode(BuilderFlag::kDEBUG, on); }
  void allowGPUFallback(bool on) noexcept { setMode(BuilderFlag::kGPU_FALLBACK, on); }
  void setDefaultDeviceType(DeviceType type) noexcept { own().setDefaultDeviceType(type); }
  void setDLACore(int32_t core) noexcept { own().setDLACore(core); }
  void setMinFindIterations(int32_t /*count*/) noexcept {}
  void setAverageFindIterations(int32_t /*count*/) noexcept {}
#endif

 protected:
  virtual IBuilderConfig& own() const noexcept = 0;

 private:
  void setMode(BuilderFlag flag, bool on) noexcept { on ? own().setFlag(flag) : own().clearFlag(flag); }

  int32_t maxBatch_ __attribute__((unused)) = 1;  // In every release, for the layout.
};

#undef INGOT_FIELD

namespace detail {
TENSORRTAPI IBuilder* createBuilder(ILogger& logger, int32_t release) noexcept;
}  // namespace detail

static inline IBuilder* createInferBuilder(ILogger& logger) noexcept {
  return detail::createBuilder(logger, INGOT_TENSORRT);
}

}  // namespace nvinfer1
