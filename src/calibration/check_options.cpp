#include "calibration/check_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "calibration/layers.h"
#include "calibration/samples.h"

namespace ingot::calibration {

bool asks_for_calibration(const BuildOptions& options) {
  const Calibration& calibration = options.calibration;
  return calibration.samples || !calibration.path.empty() || !calibration.cache.empty() || options.max_error ||
         !options.float_layers.empty();
}

void check_unquantized(const BuildOptions& options) {
  const std::string precision = to_string(options.precision);
  if (options.max_error || !options.float_layers.empty()) {
    fail(Code::invalid_argument, Remedy{"set the precision to int8 or fp8"},
         "a bound on the error and float layers do nothing in {}", precision);
  }
  if (options.precision != Precision::fp16) {
    fail(Code::invalid_argument, Remedy{"set the precision to fp16, int8 or fp8"}, "calibration does nothing in {}",
         precision);
  }
  if (options.calibration.method != CalibrationMethod::min_max) {
    fail(Code::invalid_argument, Remedy{"leave the method at min-max"},
         "fp16 needs each tensor's peak, which this method would clip");
  }
}

void check_options(const onnx::Model& model, const BuildOptions& options) {
  const Calibration& calibration = options.calibration;
  const bool has_path = !calibration.path.empty();
  if (!calibration.samples && !has_path && calibration.cache.empty()) {
    fail(Code::invalid_argument, Remedy{"give a folder of samples or a cache to calibrate with (--calibration)"},
         "{} needs the range of each tensor, and the model has no Q/DQ nodes", to_string(options.precision));
  }
  if (has_path && (names_samples(calibration.path) ? bool(calibration.samples) : !calibration.cache.empty())) {
    fail(Code::invalid_argument, Remedy{"leave one out"}, "calibration is given two sources of samples, or two caches");
  }
  if (calibration.method < CalibrationMethod::min_max || calibration.method > CalibrationMethod::entropy) {
    fail(Code::invalid_argument, "{} is not a method of calibration", static_cast<int>(calibration.method));
  }
  if (!(calibration.percentile >= 50 && calibration.percentile <= 100)) {
    fail(Code::invalid_argument, Remedy{"use one such as 99.99"}, "the percentile is {}, not from 50 to 100",
         calibration.percentile);
  }
  if (options.max_error && !(*options.max_error > 0)) {
    fail(Code::invalid_argument, Remedy{"use one such as 0.02"}, "the bound on the error is {}", *options.max_error);
  }
  const std::map<std::string, std::string> names = layer_names(model);
  for (const std::string& pattern : options.float_layers) {
    if (std::ranges::any_of(names, [&](const auto& layer) { return names_layer(pattern, layer.second); })) continue;
    fail(Code::invalid_argument, Remedy{"`ingot inspect` lists the nodes"}, "no Conv, Gemm or MatMul node is named {}",
         quote(pattern));
  }
}

}  // namespace ingot::calibration
