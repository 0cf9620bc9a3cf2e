#pragma once

#include "NvInferRuntime.h"

// Building engines from ONNX models. To build a network in code, use <ingot/network.h>.

namespace nvinfer1 {

/// An input or an output of a network, which owns it.
class ITensor {
 public:
  virtual const char* getName() const noexcept = 0;
  virtual Dims getDimensions() const noexcept = 0;
  /// Fixes dynamic sizes of an input. A size that the model fixes cannot change, and the build fails if it did.
  virtual void setDimensions(const Dims& dims) noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  virtual void setType(DataType type) noexcept = 0;
  virtual bool isNetworkInput() const noexcept = 0;

  bool isNetworkOutput() const noexcept { return !isNetworkInput(); }
  bool isShapeTensor() const noexcept { return false; }
  bool isExecutionTensor() const noexcept { return true; }

 protected:
  ~ITensor() = default;
};

/// Empty until a parser of <NvOnnxParser.h> fills it.
class INetworkDefinition : public detail::Owned {
 public:
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  /// The model's nodes.
  virtual int32_t getNbLayers() const noexcept = 0;

  bool hasImplicitBatchDimension() const noexcept { return false; }
};

/// Its builder owns it, and so does each configuration that it was given to.
class IOptimizationProfile {
 public:
  virtual bool setDimensions(const char* input, OptProfileSelector select, const Dims& dims) noexcept = 0;
  virtual Dims getDimensions(const char* input, OptProfileSelector select) const noexcept = 0;
  virtual bool isValid() const noexcept = 0;

 protected:
  ~IOptimizationProfile() = default;
};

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
  virtual int32_t getBatchSize() const noexcept = 0;
  /// Sets an address on the device for each input, in the opt shapes of the calibration profile, or of the first.
  virtual bool getBatch(void* bindings[], const char* names[], int32_t count) noexcept = 0;
  virtual const void* readCalibrationCache(std::size_t& length) noexcept = 0;
  virtual void writeCalibrationCache(const void* cache, std::size_t length) noexcept = 0;
  virtual CalibrationAlgoType getAlgorithm() noexcept = 0;
};

class IInt8EntropyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kENTROPY_CALIBRATION; }
};

class IInt8EntropyCalibrator2 : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
};

class IInt8MinMaxCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kMINMAX_CALIBRATION; }
};

/// Calibrates to its quantile. Its cutoff and its histogram cache are not used.
class IInt8LegacyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() noexcept override { return CalibrationAlgoType::kLEGACY_CALIBRATION; }
  virtual double getQuantile() const noexcept = 0;
  virtual double getRegressionCutoff() const noexcept = 0;
  virtual const void* readHistogramCache(std::size_t& length) noexcept = 0;
  virtual void writeHistogramCache(const void* cache, std::size_t length) noexcept = 0;
};

class IProgressMonitor : public detail::Lent {
 public:
  virtual void phaseStart(const char* phase, const char* parent, int32_t steps) noexcept = 0;
  /// False cancels the build.
  virtual bool stepComplete(const char* phase, int32_t step) noexcept = 0;
  virtual void phaseFinish(const char* phase) noexcept = 0;
};

/// The precisions and `kDISABLE_TIMING_CACHE` take effect. The others cannot change results; a build logs each.
enum class BuilderFlag : int32_t {
  kFP16,
  kINT8,
  kDEBUG,
  kGPU_FALLBACK,
  kREFIT,
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kOBEY_PRECISION_CONSTRAINTS = 9,
  kPREFER_PRECISION_CONSTRAINTS,
  kDIRECT_IO,
  kREJECT_EMPTY_ALGORITHMS,
  kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME,
  kFP8,
  kBF16 = 17,
  kSTRICT_TYPES = 30,
  kENABLE_TACTIC_HEURISTIC,
};

/// A bit for each flag.
using BuilderFlags = uint32_t;

enum class MemoryPoolType : int32_t { kWORKSPACE, kTACTIC_DRAM = 4, kTACTIC_SHARED_MEMORY };
enum class ProfilingVerbosity : int32_t { kLAYER_NAMES_ONLY, kNONE, kDETAILED, kDEFAULT = 0, kVERBOSE = 2 };
enum class HardwareCompatibilityLevel : int32_t { kNONE, kAMPERE_PLUS };

class IBuilderConfig : public detail::Owned {
 public:
  /// At first, `kTF32` alone.
  virtual BuilderFlags getFlags() const noexcept = 0;
  virtual void setFlags(BuilderFlags flags) noexcept = 0;
  /// Only the workspace has a limit.
  virtual void setMemoryPoolLimit(MemoryPoolType pool, std::size_t bytes) noexcept = 0;
  virtual std::size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept = 0;
  /// 0 skips tuning, and the others tune in full.
  virtual void setBuilderOptimizationLevel(int32_t level) noexcept = 0;
  virtual int32_t getBuilderOptimizationLevel() const noexcept = 0;

  /// Returns its number, or -1. All merge into one range, tuned for the first. With none, any size is accepted.
  virtual int32_t addOptimizationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept = 0;
  virtual IInt8Calibrator* getInt8Calibrator() const noexcept = 0;
  virtual void setProgressMonitor(IProgressMonitor* monitor) noexcept = 0;

  void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | bit(flag)); }
  void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~bit(flag)); }
  bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() & bit(flag)) != 0; }
  void setMaxWorkspaceSize(std::size_t bytes) noexcept { setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, bytes); }
  std::size_t getMaxWorkspaceSize() const noexcept { return getMemoryPoolLimit(MemoryPoolType::kWORKSPACE); }

  // These have no effect: Ingot tunes in its own way, and every engine is fully described and opens on any GPU.
  void setProfileStream(cudaStream_t /*stream*/) noexcept {}
  void setAvgTimingIterations(int32_t /*count*/) noexcept {}
  void setMinTimingIterations(int32_t /*count*/) noexcept {}
  void setMaxAuxStreams(int32_t /*count*/) noexcept {}
  void setProfilingVerbosity(ProfilingVerbosity /*verbosity*/) noexcept {}
  void setHardwareCompatibilityLevel(HardwareCompatibilityLevel /*level*/) noexcept {}

 private:
  static BuilderFlags bit(BuilderFlag flag) noexcept { return 1U << static_cast<uint32_t>(flag); }
};

/// A network always states its batch. A strongly typed one keeps the model's types, whatever the builder's flags allow.
enum class NetworkDefinitionCreationFlag : int32_t { kEXPLICIT_BATCH, kSTRONGLY_TYPED };
using NetworkDefinitionCreationFlags = uint32_t;

/// Builds for the calling thread's current GPU, or for the CPU if INGOT_DEVICE is "cpu".
class IBuilder : public detail::Owned {
 public:
  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
  virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;

  /// True on a GPU.
  virtual bool platformHasFastFp16() const noexcept = 0;
  bool platformHasFastInt8() const noexcept { return true; }
  bool platformHasTf32() const noexcept { return platformHasFastFp16(); }

  /// A dynamic first axis with no profile takes any size, so there is nothing to limit.
  void setMaxBatchSize(int32_t /*batch*/) noexcept {}
  int32_t getNbDLACores() const noexcept { return 0; }
  IPluginRegistry& getPluginRegistry() noexcept { return *::getPluginRegistry(); }
};

TENSORRTAPI IBuilder* createInferBuilder(ILogger& logger) noexcept;

}  // namespace nvinfer1
