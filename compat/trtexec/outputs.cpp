#include "compat/trtexec/outputs.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/io/file.h"
#include "base/io/json.h"
#include "base/scalar.h"
#include "base/shape.h"
#include "compat/trtexec/log.h"
#include "compat/trtexec/specs.h"

namespace ingot::exec {
namespace {

/// With enough digits to read each back. JSON has no infinities and no NaN, but Python's reader takes these names.
std::string values_text(const Tensor& tensor, std::string_view separator) {
  std::string text;
  for (int64_t position = 0, count = tensor.element_count(); position < count; ++position) {
    if (position > 0) text += separator;
    const Scalar value = element_at(tensor, position);
    if (!value.is_real()) {
      const bool is_uint64 = tensor.type() == DataType::uint64;
      text += is_uint64 ? std::to_string(static_cast<uint64_t>(value.integer())) : std::to_string(value.integer());
    } else if (!std::isfinite(value.real())) {
      text += std::isnan(value.real()) ? "NaN" : value.real() > 0 ? "Infinity" : "-Infinity";
    } else {
      const bool is_double = tensor.type() == DataType::float64;
      text += is_double ? fmt::format("{}", value.real()) : fmt::format("{}", static_cast<float>(value.real()));
    }
  }
  return text;
}

/// As "y.output.1.10.fp32.raw", in the current folder.
void dump_raw(const Tensors& tensors, const char* role) {
  for (const auto& [name, tensor] : tensors) {
    std::string path = name + "." + role;
    std::ranges::replace(path, '/', '_');
    for (const int64_t size : tensor.shape()) path += fmt::format(".{}", size);
    std::string type = to_string(tensor.type());
    if (type.starts_with("float")) type.replace(0, 5, "fp");
    if (type.starts_with("bfloat")) type.replace(0, 6, "bf");
    write_file(fmt::format("{}.{}.raw", path, type), Bytes::of(tensor).text());
  }
}

/// 0 is a perfect match. A NaN is infinitely far from everything.
double loss_of(const Tensor& actual, const Tensor& reference, const AccuracySettings& accuracy) {
  double outside = 0, absolute = 0, squared = 0, largest = 0, dot = 0, actual_squares = 0, reference_squares = 0;
  const int64_t count = actual.element_count();
  for (int64_t position = 0; position < count; ++position) {
    const double a = element_at(actual, position).real();
    const double r = element_at(reference, position).real();
    const double difference = a == r ? 0 : std::isnan(a - r) ? INFINITY : std::abs(a - r);
    outside += std::isinf(difference) || difference > accuracy.atol + accuracy.rtol * std::abs(r) ? 1 : 0;
    absolute += difference;
    squared += difference * difference;
    largest = std::max(largest, difference);
    dot += a * r;
    actual_squares += a * a;
    reference_squares += r * r;
  }
  if (largest == 0) return 0;
  switch (accuracy.metric) {
    case Metric::l0: return outside / static_cast<double>(count);
    case Metric::l1: return absolute / static_cast<double>(count);
    case Metric::l2: return squared / static_cast<double>(count);
    case Metric::l_inf: return largest;
    case Metric::cosine: break;
  }
  return 1 - dot / std::sqrt(actual_squares * reference_squares);
}

}  // namespace

void report_outputs(const InferenceSetup& run, const ReportSettings& report) {
  if (report.dump_output) {
    log_info("Output Tensors:");
    for (const TensorInfo& output : run.engine.outputs()) {
      const Tensor& tensor = run.outputs.at(output.name);
      log_info(fmt::format("{}: ({})", output.name, shape_text(tensor.shape())));
      log_info(values_text(tensor, " "));
    }
  }
  if (!report.output_path.empty()) {
    const auto object = [&](const TensorInfo& output) {
      const Tensor& tensor = run.outputs.at(output.name);
      return json::object({{"name", json::string(output.name)},
                           {"dimensions", json::string(shape_text(tensor.shape()))},
                           {"values", "[" + values_text(tensor, ", ") + "]"}});
    };
    write_file(report.output_path, json::array(run.engine.outputs(), object) + "\n");
  }
  if (report.dump_raw_bindings) {
    dump_raw(run.inputs, "input");
    dump_raw(run.outputs, "output");
  }
}

void check_accuracy(const InferenceSetup& run, const AccuracySettings& accuracy) {
  std::vector<std::string> failed;
  for (const auto& [name, path] : resolve(accuracy.references, run.engine.outputs())) {
    const Tensor& actual = run.outputs.at(name);
    const double loss = loss_of(actual, read_raw(path, actual.type(), actual.shape()), accuracy);
    log_info(fmt::format("Accuracy loss of {}: {:g}", name, loss));
    if (!(loss <= *accuracy.threshold)) failed.push_back(name);
  }
  if (failed.empty()) return;
  fail(Code::invalid_argument, Remedy{"use a higher precision, or find the layer with `ingot verify`"},
       "the loss of {} is above the threshold of {:g}", join(failed, ", ", quote), *accuracy.threshold);
}

}  // namespace ingot::exec
