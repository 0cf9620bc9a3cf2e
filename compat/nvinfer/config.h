#pragma once

#include "compat/nvinfer/network.h"

namespace ingot::compat {

class OptimizationProfile final : public nv::IOptimizationProfile,
                                  public std::enable_shared_from_this<OptimizationProfile> {
 public:
  explicit OptimizationProfile(Log log) : log_(std::move(log)) {}

  bool setDimensions(const char* input, nv::OptProfileSelector select, const nv::Dims& dims) noexcept override;
  nv::Dims getDimensions(const char* input, nv::OptProfileSelector select) const noexcept override;
  bool isValid() const noexcept override;

  /// Throws unless each input has its three shapes.
  Profile ranges() const;

 private:
  std::map<std::string, std::map<nv::OptProfileSelector, Shape>> shapes_;
  Log log_;
};

class BuilderConfig final : public nv::IBuilderConfig {
 public:
  explicit BuilderConfig(Log log);

  nv::BuilderFlags getFlags() const noexcept override { return flags_; }
  void setFlags(nv::BuilderFlags flags) noexcept override { flags_ = flags; }
  void setMemoryPoolLimit(nv::MemoryPoolType pool, size_t bytes) noexcept override;
  size_t getMemoryPoolLimit(nv::MemoryPoolType pool) const noexcept override;
  void setBuilderOptimizationLevel(int32_t level) noexcept override { level_ = level; }
  int32_t getBuilderOptimizationLevel() const noexcept override { return level_; }
  int32_t addOptimizationProfile(const nv::IOptimizationProfile* profile) noexcept override;
  int32_t getNbOptimizationProfiles() const noexcept override { return static_cast<int32_t>(profiles_.size()); }
  bool setCalibrationProfile(const nv::IOptimizationProfile* profile) noexcept override;
  void setInt8Calibrator(nv::IInt8Calibrator* calibrator) noexcept override;
  nv::IInt8Calibrator* getInt8Calibrator() const noexcept override { return calibrator_.get(); }
  void setProgressMonitor(nv::IProgressMonitor* monitor) noexcept override;

  /// They refer to the network, which must outlive them.
  BuildOptions options_for(const NetworkState& network) const;

 private:
  void log_ignored_flags() const;

  Log log_;
  nv::BuilderFlags flags_ = 0;
  size_t workspace_limit_ = BuildOptions().workspace_limit;
  int32_t level_ = 3;
  std::vector<std::shared_ptr<const OptimizationProfile>> profiles_;
  std::shared_ptr<const OptimizationProfile> calibration_profile_;
  Borrowed<nv::IInt8Calibrator> calibrator_;
  Borrowed<nv::IProgressMonitor> monitor_;
};

}  // namespace ingot::compat
