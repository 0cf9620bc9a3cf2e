// Adapts the program's calibrator and progress monitor to Ingot's callbacks.

#include <cstring>
#include <numeric>

#include "base/data_type.h"
#include "base/shape.h"
#include "compat/nvinfer/objects.h"

namespace ingot::compat {
namespace {

using Sample = std::map<std::string, Tensor>;

/// How a calibrator gives an input.
struct BatchInput {
  std::string name;
  DataType type = DataType::float32;
  Shape shape;
  nv::TensorFormat format = nv::TensorFormat::kLINEAR;
};

BatchInput batch_input(Definition& network, const NetworkTensor& input, const Profile& profile, int batch) {
  if (const auto values = profile.values.find(input.name); values != profile.values.end()) {
    Shape sizes = values->second.opt;
    sizes.insert(sizes.begin(), 0);
    return {input.name, DataType::float32, sizes};
  }
  Shape shape = profile.shapes.contains(input.name) ? profile.shapes.at(input.name).opt : network.shape_of(input);
  if (network.has_implicit_batch) shape.insert(shape.begin(), -1);
  if (!shape.empty() && shape[0] < 0) shape[0] = batch;
  if (!is_complete(shape)) {
    refuse("the calibrator's batches have no known shape for " + quoted(input.getName()), "add a profile for it");
  }
  // TensorRT has calibrators give float32 for a float16 input, and the linear layout for any.
  const DataType type = network.type_of(input);
  return {input.name, type == DataType::float16 ? DataType::float32 : type, shape, format_of(input)};
}

Tensor with_channels_last(const Tensor& linear, nv::TensorFormat format) {
  const Shape order = channels_last(std::ssize(linear.shape()), format);
  const Shape strides = in_order(dense_strides(linear.shape()), order);
  Tensor result(linear.type(), in_order(linear.shape(), order));
  const size_t width = size_of(linear.type());
  Shape position(order.size());
  for (size_t to = 0; to < result.byte_count(); to += width, advance(position, result.shape())) {
    const int64_t from = std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
    std::memcpy(static_cast<char*>(result.raw_data()) + to, static_cast<const char*>(linear.raw_data()) + from * width,
                width);
  }
  return result;
}

std::optional<Sample> next_batch(nv::IInt8Calibrator& calibrator, const std::vector<BatchInput>& inputs,
                                 Device device) {
  std::vector<const char*> names;
  for (const BatchInput& input : inputs) names.push_back(input.name.c_str());
  std::vector<void*> addresses(names.size());
  if (!calibrator.getBatch(addresses.data(), names.data(), static_cast<int32_t>(names.size()))) return std::nullopt;
  Sample sample;
  for (auto address = addresses.begin(); const BatchInput& input : inputs) {
    Tensor& tensor = sample[input.name] = Tensor(input.type, input.shape);
    copy({*address++, tensor.type(), tensor.shape(), device}, TensorView::of(tensor));
    if (input.format != nv::TensorFormat::kLINEAR) tensor = with_channels_last(tensor, input.format);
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

Calibration calibration_by(nv::IInt8Calibrator& calibrator, Definition& network, const Profile& profile,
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
  std::vector<BatchInput> inputs;
  for (const NetworkTensor* input : network.inputs) {
    inputs.push_back(batch_input(network, *input, profile, calibrator.getBatchSize()));
  }
  calibration.samples = [&calibrator, inputs, device] { return next_batch(calibrator, inputs, device); };
  calibration.write_cache = [&](const std::string& text) {
    calibrator.writeCalibrationCache(text.data(), text.size());
  };
  return calibration;
}

ProgressCallback progress_to(Borrowed<nv::IProgressMonitor> monitor) {
  return [phases = std::make_shared<Phases>(std::move(monitor))](const Progress& now) { return phases->report(now); };
}

}  // namespace ingot::compat
