#pragma once

#include "compat/core/engine/build.h"

// The objects behind TensorRT's interfaces. They log what compat/core throws, and add no meaning of their own.

namespace ingot::compat {

/// Implements the error recorder of an interface.
template <typename Interface>
class Logging : public Interface {
 public:
  explicit Logging(Log log) : log_(std::move(log)) {}

  void setErrorRecorder(nv::IErrorRecorder* recorder) noexcept override { log_.set_recorder(recorder); }
  nv::IErrorRecorder* getErrorRecorder() const noexcept override { return log_.recorder(); }
  const Log& log() const { return log_; }

 private:
  Log log_;
};

/// A new object for the program to own, or null after an error.
template <typename Class, typename... Args>
Class* create(const Log& log, const Args&... arguments) noexcept {
  return log.create([&] { return std::make_unique<Class>(arguments...).release(); });
}

using SharedEngines = std::shared_ptr<EngineSet>;

// These throw.
nv::INetworkDefinition* new_network(Release release, uint32_t flags, const Log& log);
nv::IBuilderConfig* new_config(const Log& log);
std::shared_ptr<nv::IOptimizationProfile> new_profile(const Log& log);
nv::ICudaEngine* new_engine(SharedEngines engines, const Log& log);
nv::IExecutionContext* new_context(SharedEngines engines, const Log& log, bool preallocates);
nv::IEngineInspector* new_inspector(const EngineSet& engines, const Log& log);
nv::IHostMemory* new_host_memory(std::string bytes);
nv::IHostMemory* new_serialized(const EngineSet& engines);

const std::shared_ptr<Definition>& definition_of(nv::INetworkDefinition& network);
const SharedEngines& engines_of(const nv::ICudaEngine& engine);
int layer_count(const EngineSet& engines);
SharedEngines build_with(nv::IBuilderConfig& config, Definition& network, int max_batch, const Log& log);

/// Batches lie on `device`, in the opt shapes of `profile`.
Calibration calibration_by(nv::IInt8Calibrator& calibrator, Definition& network, const Profile& profile, Device device);
/// The last phase finishes when the callback is destroyed.
ProgressCallback progress_to(Borrowed<nv::IProgressMonitor> monitor);

}  // namespace ingot::compat
