#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/io/file.h"
#include "base/text.h"
#include "compat/core/cuda_calls.h"
#include "compat/nvinfer/objects.h"

namespace ingot::compat {
namespace {

class OptimizationProfile final : public nv::IOptimizationProfile,
                                  public std::enable_shared_from_this<OptimizationProfile> {
 public:
  explicit OptimizationProfile(Log log) : log_(std::move(log)) {}

  bool setDimensions(const char* input, nv::OptProfileSelector select, const nv::Dims64& dims) noexcept override {
    return log_.succeeds([&] { shapes_[or_empty(input)][select] = checked(input, to_shape(dims)); });
  }
  nv::Dims64 dimensions(const char* input, nv::OptProfileSelector select) const noexcept override {
    return Log().attempt(invalid_dims, [&] { return to_dims(shapes_.at(or_empty(input)).at(select)); });
  }

  bool setShapeValues(const char* input, nv::OptProfileSelector select, const int32_t* values,
                      int32_t count) noexcept override {
    return log_.succeeds([&] {
      if (values == nullptr || count < 1) refuse(quoted(input) + " is given no shape values", "give some");
      values_[or_empty(input)][select] = checked(input, std::vector(values, values + count));
    });
  }
  int32_t getNbShapeValues(const char* input) const noexcept override {
    return Log().attempt(-1, [&] { return static_cast<int32_t>(values_.at(or_empty(input)).begin()->second.size()); });
  }
  const int32_t* getShapeValues(const char* input, nv::OptProfileSelector select) const noexcept override {
    return Log().create([&] { return values_.at(or_empty(input)).at(select).data(); });
  }

  bool isValid() const noexcept override {
    return log_.succeeds([&] { ranges().check(); });
  }

  /// Throws unless each input has its three shapes.
  Profile ranges() const { return {ranges_of(shapes_), ranges_of(values_)}; }

 private:
  template <typename List>
  using Corners = std::map<std::string, std::map<nv::OptProfileSelector, List>>;

  template <typename List>
  static List checked(const char* input, List sizes) {
    if (input != nullptr && std::ranges::none_of(sizes, [](auto size) { return size < 0; })) return sizes;
    refuse("a profile cannot take that shape for " + quoted(input), "name an input, and give no negative size");
  }

  template <typename List>
  static std::map<std::string, ShapeRange> ranges_of(const Corners<List>& all) {
    using enum nv::OptProfileSelector;
    std::map<std::string, ShapeRange> ranges;
    for (const auto& [input, corners] : all) {
      if (corners.size() < 3) refuse("the profile is incomplete for " + quote(input), "set kMIN, kOPT and kMAX");
      const auto at = [&own = corners](nv::OptProfileSelector select) {
        return Shape(own.at(select).begin(), own.at(select).end());
      };
      ranges[input] = {at(kMIN), at(kOPT), at(kMAX)};
    }
    return ranges;
  }

  Corners<Shape> shapes_;
  Corners<std::vector<int32_t>> values_;
  Log log_;
};

/// The text of Ingot's timing cache, in which each record starts a line.
class TimingCache final : public nv::ITimingCache, public nv::detail::Lent {
 public:
  explicit TimingCache(std::string_view given) : text(given.starts_with('\n') ? given : "") {}

  nv::IHostMemory* serialize() const noexcept override {
    return Log::latest().create([&] { return new_host_memory(text); });
  }
  bool combine(const nv::ITimingCache& other, bool /*ignores_mismatch*/) noexcept override {
    return Log::latest().succeeds([&] {
      const std::vector<std::string> own = split(text, '\n');
      const std::set<std::string> known(own.begin(), own.end());
      for (const std::string& line : split(static_cast<const TimingCache&>(other).text, '\n')) {
        if (!line.empty() && !known.contains(line)) text += '\n' + line;
      }
    });
  }
  bool reset() noexcept override { return text.clear(), true; }

  mutable std::string text;
};

/// The tuner takes its cache as a file.
class CacheFile {
 public:
  explicit CacheFile(const std::string& text) : folder_(std::filesystem::temp_directory_path() / "ingot-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr) fail(Code::io, Remedy{"set TMPDIR"}, "cannot create {}", quote(folder_));
    if (!text.empty()) write_file(path(), text);
  }
  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;
  ~CacheFile() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_.c_str(), ignored);
  }

  std::string path() const { return folder_ + "/timings"; }
  std::string text() const { return std::filesystem::exists(path()) ? std::string(read_file(path()).text()) : ""; }

 private:
  std::string folder_;
};

class BuilderConfig final : public nv::IBuilderConfig {
 public:
  explicit BuilderConfig(Log log) : log_(std::move(log)) {}

  void setMemoryPoolLimit(nv::MemoryPoolType pool, size_t bytes) noexcept override {
    if (pool == nv::MemoryPoolType::kWORKSPACE) {
      workspace_limit_ = bytes;
    } else {
      log_.write(nv::ILogger::Severity::kWARNING, "the limit on that pool changes nothing: only the workspace has one");
    }
  }
  size_t getMemoryPoolLimit(nv::MemoryPoolType pool) const noexcept override {
    return pool == nv::MemoryPoolType::kWORKSPACE ? workspace_limit_ : SIZE_MAX;
  }

  int32_t addOptimizationProfile(const nv::IOptimizationProfile* profile) noexcept override {
    return log_.succeeds([&] { profiles_.push_back(share(profile)); }) ? getNbOptimizationProfiles() - 1 : -1;
  }
  int32_t getNbOptimizationProfiles() const noexcept override { return static_cast<int32_t>(profiles_.size()); }
  bool setCalibrationProfile(const nv::IOptimizationProfile* profile) noexcept override {
    return log_.succeeds([&] { calibration_profile_ = share(profile); });
  }
  const nv::IOptimizationProfile* getCalibrationProfile() noexcept override { return calibration_profile_.get(); }

  void setInt8Calibrator(nv::IInt8Calibrator* calibrator) noexcept override {
    log_.succeeds([&] { calibrator_ = calibrator; });
  }
  nv::IInt8Calibrator* getInt8Calibrator() const noexcept override { return calibrator_.get(); }
  void setProgressMonitor(nv::IProgressMonitor* monitor) noexcept override {
    log_.succeeds([&] { monitor_ = monitor; });
  }
  nv::IProgressMonitor* getProgressMonitor() const noexcept override { return monitor_.get(); }

  nv::ITimingCache* createTimingCache(const void* data, size_t size) const noexcept override {
    return create<TimingCache>(log_, std::string_view(static_cast<const char*>(data), data != nullptr ? size : 0));
  }
  bool setTimingCache(const nv::ITimingCache& cache, bool /*ignores_mismatch*/) noexcept override {
    return log_.succeeds([&] { cache_ = &static_cast<const TimingCache&>(cache); });
  }
  const nv::ITimingCache* getTimingCache() const noexcept override { return cache_.get(); }

  void setDeviceType(const nv::ILayer* layer, nv::DeviceType type) noexcept override {
    log_.succeeds([&] { device_types_[layer] = type; });
  }
  nv::DeviceType getDeviceType(const nv::ILayer* layer) const noexcept override {
    return device_types_.contains(layer) ? device_types_.find(layer)->second : getDefaultDeviceType();
  }

  SharedEngines build(Definition& network, int max_batch, const Log& log) const {
    refuse_other_runtimes(log);
    BuildRequest request = request_for(network, log);
    request.max_batch = max_batch;
    if (cache_.get() == nullptr) return build_engines(network, request);
    const CacheFile file(cache_.get()->text);
    request.options.timing_cache = file.path();
    SharedEngines engines = build_engines(network, request);
    if (cache_.get() != nullptr) cache_.get()->text = file.text();
    return engines;
  }

 private:
  static std::shared_ptr<const OptimizationProfile> share(const nv::IOptimizationProfile* profile) {
    if (profile == nullptr) refuse("the profile is null", "take one from createOptimizationProfile");
    return static_cast<const OptimizationProfile*>(profile)->shared_from_this();
  }

  void refuse_other_runtimes(const Log& log) const {
    if (getEngineCapability() != nv::EngineCapability::kSTANDARD || getFlag(nv::BuilderFlag::kSAFETY_SCOPE)) {
      fail(Code::unsupported, Remedy{"use kSTANDARD"}, "Ingot has no safety runtime, and no runtime for a DLA");
    }
    const auto is_dla = [](const auto& entry) { return entry.second == nv::DeviceType::kDLA; };
    if (getDefaultDeviceType() != nv::DeviceType::kDLA && std::ranges::none_of(device_types_, is_dla)) return;
    if (!getFlag(nv::BuilderFlag::kGPU_FALLBACK))
      fail(Code::unsupported, Remedy{"set GPU_FALLBACK"}, "Ingot does not use a DLA");
    log.warn("Ingot does not use a DLA, so every layer falls back to the GPU");
  }

  BuildRequest request_for(Definition& network, const Log& log) const {
    using enum nv::BuilderFlag;
    BuildRequest request = {
        {.device = current_device(), .workspace_limit = workspace_limit_, .logger = log.as_logger()}};
    BuildOptions& options = request.options;
    nv::BuilderFlags idle = getFlags();
    const auto takes = [&](nv::BuilderFlag flag) { return idle &= ~nv::detail::bit(flag), getFlag(flag); };
    request.allowed = {takes(kTF32), takes(kFP16), takes(kBF16), takes(kINT8), takes(kFP8)};
    for (const auto& [flag, meaning] : {std::pair(kSTRICT_TYPES, Constraints::prefer),
                                        {kPREFER_PRECISION_CONSTRAINTS, Constraints::prefer},
                                        {kOBEY_PRECISION_CONSTRAINTS, Constraints::obey}}) {
      if (takes(flag)) request.constraints = meaning;
    }
    if (takes(kDISABLE_TIMING_CACHE)) options.timing_cache = "";
    takes(kGPU_FALLBACK);
    for (int number = 0; number < 32; ++number) {
      if ((idle >> number & 1) != 0)
        options.logger(Severity::info, fmt::format("BuilderFlag {} changes nothing", number));
    }
    if (getBuilderOptimizationLevel() == 0) options.time_limit = 0;
    for (const auto& [source, pattern] :
         {std::pair(nv::TacticSource::kCUBLAS_LT, "cublaslt/*"), {nv::TacticSource::kCUDNN, "cudnn/*"}}) {
      if ((getTacticSources() & nv::detail::bit(source)) == 0) options.exclude_tactics.emplace_back(pattern);
    }
    if (monitor_.get() != nullptr) options.progress = progress_to(monitor_);
    for (const auto& profile : profiles_) request.profiles.push_back(profile->ranges());
    if (calibrator_.get() == nullptr) return request;
    const Profile shapes = calibration_profile_ ? calibration_profile_->ranges()
                           : profiles_.empty()  ? Profile()
                                                : request.profiles[0];
    request.calibrator = [this, &network, shapes](const Source& /*source*/, const BuildOptions& own) {
      return calibration_by(*calibrator_.get(), network, shapes, *own.device);
    };
    return request;
  }

  Log log_;
  size_t workspace_limit_ = BuildOptions().workspace_limit;
  std::vector<std::shared_ptr<const OptimizationProfile>> profiles_;
  std::shared_ptr<const OptimizationProfile> calibration_profile_;
  std::map<const nv::ILayer*, nv::DeviceType> device_types_;
  Borrowed<nv::IInt8Calibrator> calibrator_;
  Borrowed<nv::IProgressMonitor> monitor_;
  Borrowed<const TimingCache> cache_;
};

}  // namespace

nv::IBuilderConfig* new_config(const Log& log) {
  return new BuilderConfig(log);
}

std::shared_ptr<nv::IOptimizationProfile> new_profile(const Log& log) {
  return std::make_shared<OptimizationProfile>(log);
}

SharedEngines build_with(nv::IBuilderConfig& config, Definition& network, int max_batch, const Log& log) {
  return static_cast<BuilderConfig&>(config).build(network, max_batch, log);
}

}  // namespace ingot::compat
