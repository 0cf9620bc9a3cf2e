#include "compat/nvinfer/callbacks.h"

namespace ingot::compat {
namespace {

using Sample = std::map<std::string, Tensor>;

Shape batch_shape(const NetworkTensor& input, const Profile& profile, int batch) {
  if (const auto range = profile.find(input.declared.name); range != profile.end()) return range->second.opt;
  Shape shape = input.shape;
  if (!shape.empty() && shape[0] < 0) shape[0] = batch;
  if (is_complete(shape)) return shape;
  refuse("the calibrator's batches have no known shape for " + quoted(input.getName()), "add a profile for it");
}

std::optional<Sample> next_batch(nv::IInt8Calibrator& calibrator, const NetworkState& network, const Profile& profile,
                                 Device device) {
  std::vector<const char*> names;
  for (const NetworkTensor& input : network.inputs) names.push_back(input.getName());
  std::vector<void*> addresses(names.size());
  if (!calibrator.getBatch(addresses.data(), names.data(), static_cast<int32_t>(names.size()))) return std::nullopt;
  Sample sample;
  for (size_t index = 0; index < names.size(); ++index) {
    const NetworkTensor& input = network.inputs[index];
    // TensorRT has calibrators give float32 for a float16 input.
    const DataType type = input.type == DataType::float16 ? DataType::float32 : input.type;
    Tensor& tensor = sample[names[index]] = Tensor(type, batch_shape(input, profile, calibrator.getBatchSize()));
    copy({addresses[index], tensor.type(), tensor.shape(), device}, TensorView::of(tensor));
  }
  return sample;
}

/// Ingot's phases follow each other, with no nesting.
class Phases {
 public:
  explicit Phases(Borrowed<nv::IProgressMonitor> monitor) : monitor_(std::move(monitor)) {}
  Phases(const Phases&) = delete;
  Phases& operator=(const Phases&) = delete;
  ~Phases() { finish(); }

  bool report(const Progress& progress) {
    nv::IProgressMonitor* monitor = monitor_.get();
    if (monitor == nullptr) return true;
    if (progress.phase != open_) {
      finish();
      open_ = progress.phase;
      monitor->phaseStart(open_.c_str(), nullptr, static_cast<int32_t>(progress.total));
    }
    return monitor->stepComplete(open_.c_str(), static_cast<int32_t>(std::max<int64_t>(progress.done - 1, 0)));
  }

 private:
  void finish() const {
    if (nv::IProgressMonitor* monitor = monitor_.get(); monitor && !open_.empty()) monitor->phaseFinish(open_.c_str());
  }

  Borrowed<nv::IProgressMonitor> monitor_;
  std::string open_;
};

}  // namespace

Calibration calibration_by(nv::IInt8Calibrator& calibrator, const NetworkState& network, const Profile& profile,
                           Device device) {
  Calibration calibration;
  size_t length = 0;
  if (const void* cache = calibrator.readCalibrationCache(length); cache != nullptr && length > 0) {
    calibration.cache.assign(static_cast<const char*>(cache), length);
    return calibration;
  }
  const bool is_min_max = calibrator.getAlgorithm() == nv::CalibrationAlgoType::kMINMAX_CALIBRATION;
  calibration.method = is_min_max ? CalibrationMethod::min_max : CalibrationMethod::entropy;
  if (calibrator.getAlgorithm() == nv::CalibrationAlgoType::kLEGACY_CALIBRATION) {
    calibration.method = CalibrationMethod::percentile;
    calibration.percentile = 100 * static_cast<nv::IInt8LegacyCalibrator&>(calibrator).getQuantile();
  }
  calibration.plain = true;  // Programs parse the cache.
  calibration.samples = [&, profile, device] { return next_batch(calibrator, network, profile, device); };
  calibration.write_cache = [&](const std::string& text) {
    calibrator.writeCalibrationCache(text.data(), text.size());
  };
  return calibration;
}

ProgressCallback progress_to(Borrowed<nv::IProgressMonitor> monitor) {
  return [phases = std::make_shared<Phases>(std::move(monitor))](const Progress& now) { return phases->report(now); };
}

}  // namespace ingot::compat
