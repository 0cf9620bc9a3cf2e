#include "calibrate/check_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "calibrate/samples.h"
#include "precision/ranges.h"

namespace ingot::calibration {

namespace {

void check_precision(const onnx::Model& model, const BuildOptions& options) {
  const Calibration& calibration = options.calibration;
  const std::string precision = to_string(options.precision);
  const bool quantizes = passes::is_quantized(options.precision);
  const bool is_half = options.precision == Precision::fp16 || options.precision == Precision::bf16;
  if (!quantizes && !is_half && (options.max_error || !options.float_layers.empty())) {
    fail(Code::invalid_argument, Remedy{"set the precision to fp16, bf16, int8 or fp8"},
         "a bound on the error and float layers do nothing in {}", precision);
  }
  const bool bounds_on_samples = options.max_error && has_samples(calibration);
  if (has_data(calibration) && !quantizes && options.precision != Precision::fp16 && !bounds_on_samples) {
    fail(Code::invalid_argument, Remedy{"set the precision to fp16, int8 or fp8"}, "calibration does nothing in {}",
         precision);
  }
  if (has_data(calibration) && is_half && calibration.method != CalibrationMethod::min_max) {
    fail(Code::invalid_argument, Remedy{"leave the method at min-max"},
         "fp16 needs each tensor's amax, which this method would clip");
  }
  if (!has_quantizers(model)) {
    if (!quantizes || has_data(calibration)) return;
    fail(Code::invalid_argument, Remedy{"give a folder of samples or a cache to calibrate with (--calibration)"},
         "{} needs the range of each tensor, and the model has no Q/DQ nodes", precision);
  }
  if (options.max_error || (quantizes && !options.float_layers.empty())) {
    fail(Code::invalid_argument, Remedy{"give the model as it was before it was quantised"},
         "the model's own Q/DQ nodes decide what is quantised, so no layer can be kept in higher precision");
  }
}

}  // namespace

bool has_samples(const Calibration& calibration) {
  return calibration.samples || (!calibration.path.empty() && names_samples(calibration.path));
}

bool has_data(const Calibration& calibration) {
  return calibration.samples || !calibration.path.empty() || !calibration.cache.empty();
}

void check_options(const onnx::Model& model, const BuildOptions& options) {
  check_precision(model, options);
  if (options.weights < Weights::as_given || options.weights > Weights::int4) {
    fail(Code::invalid_argument, "{} is not a type of weights", static_cast<int>(options.weights));
  }
  if (options.weights != Weights::as_given && (passes::is_quantized(options.precision) || options.max_error)) {
    fail(Code::invalid_argument, Remedy{"leave one of them out"},
         "quantised weights go with neither a precision of 8 bits nor a bound on the error");
  }
  const Calibration& calibration = options.calibration;
  const bool has_path = !calibration.path.empty();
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
  if (options.float_layers.empty()) return;
  const std::map<std::string, std::string> names = node_names(model);
  for (const std::string& pattern : options.float_layers) {
    if (std::ranges::any_of(names, [&](const auto& layer) { return names_layer(pattern, layer.second); })) continue;
    fail(Code::invalid_argument, Remedy{"`ingot inspect` lists the nodes"}, "no node is named {}", quote(pattern));
  }
}

}  // namespace ingot::calibration
