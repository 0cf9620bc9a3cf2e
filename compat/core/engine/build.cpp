#include "compat/core/engine/build.h"

#include <algorithm>
#include <bit>

#include "api/compat_exports.h"
#include "base/text.h"

namespace ingot::compat {
namespace {

bool is_8bit(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8;
}

void warn(const BuildOptions& options, const std::string& message) {
  if (options.logger) options.logger(Severity::warning, message);
}

bool has_dynamic_ranges(const Definition& network) {
  return std::ranges::any_of(network.tensors, &NetworkTensor::dynamicRangeIsSet);
}

/// A calibration cache holds a 127th of each range.
std::string cache_of(const std::map<std::string, float>& magnitudes) {
  std::string text = "TRT-100000-MinMaxCalibration\n";
  for (const auto& [name, magnitude] : magnitudes)
    text += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(magnitude / 127));
  return text;
}

void warn_of_idle_types(const Definition& network, const BuildOptions& options) {
  for (const NetworkTensor& tensor : network.tensors) {
    if (!tensor.type || tensor.producer == nullptr || tensor.isNetworkOutput()) continue;
    const Layer& layer = *tensor.producer;
    if (!layer.node && (layer.type == nv::LayerType::kIDENTITY || layer.type == nv::LayerType::kFILL)) continue;
    return warn(options,
                fmt::format("the type of {} changes nothing: it is no input or output; set its layer's output type",
                            quote(tensor.name)));
  }
}

Precision precision_for(const Definition& network, const BuildRequest& request) {
  AllowedPrecisions allowed = request.allowed;
  const Precision asked = allowed.narrowest();
  const std::string flag = "the flag for " + to_string(asked) + " changes nothing: ";
  const bool has_source = request.calibrator || !request.options.calibration.path.empty();
  const bool has_ranges = has_source || has_dynamic_ranges(network);
  if (network.is_strongly_typed) {
    allowed = {allowed.tf32};
    if (allowed.narrowest() != asked) warn(request.options, flag + "the network is strongly typed");
  } else if (is_8bit(asked) && !has_ranges && !has_quantizers(network)) {
    warn(request.options, flag + "there is no calibrator, dynamic range or Q/DQ layer");
    allowed.int8 = allowed.fp8 = false;
  }
  if (has_ranges && (!is_8bit(allowed.narrowest()) || has_quantizers(network))) {
    const char* cause =
        is_8bit(allowed.narrowest()) ? "the Q/DQ layers give the scales" : "the build is in neither INT8 nor FP8";
    warn(request.options, fmt::format("the calibration and the dynamic ranges are not used: {}", cause));
  } else if (has_source && has_dynamic_ranges(network)) {
    warn(request.options, "the dynamic ranges are not used: the calibration gives all ranges");
  }
  return allowed.narrowest();
}

}  // namespace

Precision AllowedPrecisions::narrowest() const {
  if (int8) return Precision::int8;
  if (fp8) return Precision::fp8;
  if (fp16) return Precision::fp16;
  if (bf16) return Precision::bf16;
  return tf32 ? Precision::tf32 : Precision::fp32;
}

bool has_quantizers(const Definition& network) {
  return std::ranges::count(network.layers, nv::LayerType::kDEQUANTIZE, &Layer::type) > 0;
}

std::shared_ptr<EngineSet> build_engines(Definition& network, const BuildRequest& request) {
  BuildOptions options = request.options;
  options.precision = precision_for(network, request);
  const bool needs_ranges = is_8bit(options.precision) && !has_quantizers(network);
  if (!needs_ranges) options.calibration = {};
  warn_of_idle_types(network, options);
  options.float_layers = constrained_layers(network, request.constraints, options);

  std::vector<Engine> engines;
  Notes notes;
  for (const Profile& profile : request.profiles.empty() ? std::vector<Profile>(1) : request.profiles) {
    if (!engines.empty() && !std::ranges::equal(profile.values, request.profiles[0].values,
                                                [](const auto& a, const auto& b) { return a.first == b.first; })) {
      refuse("the profiles give shape values to different inputs", "give them to the same in each");
    }
    Source source = write_source(network, profile, request.max_batch, *options.device);
    notes = Notes::read_from(source.model);
    options.shapes = source.shapes;
    options.io_types = source.io_types;
    options.plugins = source.plugins;
    if (needs_ranges && !engines.empty()) {
      // A calibrator gives its batches once.
      options.calibration = internal::image_of(engines.front()).options.calibration;
    } else if (needs_ranges && request.calibrator) {
      options.calibration = request.calibrator(source, options);
    } else if (needs_ranges && options.calibration.path.empty()) {
      options.calibration.cache = cache_of(source.magnitudes);
    }
    engines.push_back(build(internal::network_of(std::move(source.model)), options));
  }
  return std::make_shared<EngineSet>(std::move(engines), std::move(notes),
                                     request.takes_any_type ? std::nullopt : std::optional(network.release));
}

}  // namespace ingot::compat
