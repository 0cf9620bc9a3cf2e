#include "compat/nvinfer/config.h"

#include <algorithm>
#include <array>

#include "compat/nvinfer/callbacks.h"
#include "compat/nvinfer/cuda_calls.h"
#include "compat/nvinfer/plugins.h"

namespace ingot::compat {
namespace {

std::shared_ptr<const OptimizationProfile> share_profile(const nv::IOptimizationProfile* profile) {
  if (profile == nullptr) refuse("the profile is null", "take one from createOptimizationProfile");
  return static_cast<const OptimizationProfile*>(profile)->shared_from_this();
}

/// Adds what `setDimensions` said to the profiles' ranges.
void apply_dimensions(const NetworkTensor& input, Profile& ranges) {
  const Shape declared = declared_shape(input.declared);
  if (input.shape == declared || ranges.contains(input.declared.name)) return;
  if (!is_complete(input.shape)) {
    refuse("input " + quoted(input.getName()) + " was given dimensions of which some are dynamic",
           "add a profile for it");
  }
  ranges[input.declared.name] = ShapeRange::fixed(input.shape);
}

void apply_type(const NetworkTensor& tensor, BuildOptions& options) {
  if (tensor.type == tensor.declared.type) return;
  if (tensor.type == DataType::int8) {
    refuse(quoted(tensor.getName()) + " would be cast to int8, not scaled", "keep it in kFLOAT or kHALF");
  }
  options.io_types[tensor.declared.name] = tensor.type;
}

}  // namespace

bool OptimizationProfile::setDimensions(const char* input, nv::OptProfileSelector select,
                                        const nv::Dims& dims) noexcept {
  return log_.succeeds([&] {
    const Shape shape = to_shape(dims);
    if (input == nullptr || std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
      refuse("a profile cannot take that shape for " + quoted(input), "name an input, and give no negative size");
    }
    shapes_[input][select] = shape;
  });
}

nv::Dims OptimizationProfile::getDimensions(const char* input, nv::OptProfileSelector select) const noexcept {
  return Log().attempt(invalid_dims, [&] { return to_dims(shapes_.at(input == nullptr ? "" : input).at(select)); });
}

bool OptimizationProfile::isValid() const noexcept {
  return log_.succeeds([&] { covering_profile({ranges()}); });
}

Profile OptimizationProfile::ranges() const {
  using enum nv::OptProfileSelector;
  Profile ranges;
  for (const auto& [input, shapes] : shapes_) {
    if (shapes.size() < 3) refuse("the profile is incomplete for " + quoted(input.c_str()), "set kMIN, kOPT and kMAX");
    ranges[input] = {shapes.at(kMIN), shapes.at(kOPT), shapes.at(kMAX)};
  }
  return ranges;
}

BuilderConfig::BuilderConfig(Log log) : log_(std::move(log)) {
  setFlag(nv::BuilderFlag::kTF32);
}

void BuilderConfig::setMemoryPoolLimit(nv::MemoryPoolType pool, size_t bytes) noexcept {
  if (pool == nv::MemoryPoolType::kWORKSPACE) {
    workspace_limit_ = bytes;
  } else {
    log_.write(nv::ILogger::Severity::kWARNING, "the limit on that pool changes nothing: only the workspace has one");
  }
}

size_t BuilderConfig::getMemoryPoolLimit(nv::MemoryPoolType pool) const noexcept {
  return pool == nv::MemoryPoolType::kWORKSPACE ? workspace_limit_ : SIZE_MAX;
}

int32_t BuilderConfig::addOptimizationProfile(const nv::IOptimizationProfile* profile) noexcept {
  return log_.attempt(-1, [&] {
    profiles_.push_back(share_profile(profile));
    return getNbOptimizationProfiles() - 1;
  });
}

bool BuilderConfig::setCalibrationProfile(const nv::IOptimizationProfile* profile) noexcept {
  return log_.succeeds([&] { calibration_profile_ = share_profile(profile); });
}

void BuilderConfig::setInt8Calibrator(nv::IInt8Calibrator* calibrator) noexcept {
  log_.succeeds([&] { calibrator_ = calibrator; });
}

void BuilderConfig::setProgressMonitor(nv::IProgressMonitor* monitor) noexcept {
  log_.succeeds([&] { monitor_ = monitor; });
}

void BuilderConfig::log_ignored_flags() const {
  using enum nv::BuilderFlag;
  for (int number = 0; number < 32; ++number) {
    const auto flag = static_cast<nv::BuilderFlag>(number);
    const bool counts =
        std::ranges::count(std::array{kTF32, kFP16, kBF16, kINT8, kFP8, kDISABLE_TIMING_CACHE}, flag) > 0;
    if (getFlag(flag) && !counts)
      log_.as_logger()(Severity::info, "BuilderFlag " + std::to_string(number) + " changes nothing");
  }
}

BuildOptions BuilderConfig::options_for(const NetworkState& network) const {
  using enum nv::BuilderFlag;
  log_ignored_flags();
  BuildOptions options;
  options.device = current_device();
  options.logger = log_.as_logger();
  options.plugins = registered_plugins();
  options.precision =
      AllowedPrecisions{getFlag(kTF32), getFlag(kFP16), getFlag(kBF16), getFlag(kINT8), getFlag(kFP8)}.narrowest();
  const Precision own = AllowedPrecisions{getFlag(kTF32)}.narrowest();
  if (network.is_strongly_typed && options.precision != own) {
    log_.warn("the flag for " + to_string(options.precision) + " changes nothing: the network is strongly typed");
    options.precision = own;
  }
  options.workspace_limit = workspace_limit_;
  if (level_ == 0) options.time_limit = 0;
  if (getFlag(kDISABLE_TIMING_CACHE)) options.timing_cache = "";
  if (monitor_.get() != nullptr) options.progress = progress_to(monitor_);

  std::vector<Profile> profiles;
  for (const auto& profile : profiles_) profiles.push_back(profile->ranges());
  options.shapes = covering_profile(profiles);
  for (const NetworkTensor& input : network.inputs) {
    apply_dimensions(input, options.shapes);
    apply_type(input, options);
  }
  for (const NetworkTensor& output : network.outputs) apply_type(output, options);

  if (calibrator_.get() == nullptr) return options;
  if (options.precision == Precision::int8 || options.precision == Precision::fp8) {
    const Profile shapes = calibration_profile_ ? calibration_profile_->ranges() : options.shapes;
    options.calibration = calibration_by(*calibrator_.get(), network, shapes, *options.device);
  } else {
    log_.warn("the calibrator changes nothing: the build is in " + to_string(options.precision));
  }
  return options;
}

}  // namespace ingot::compat
