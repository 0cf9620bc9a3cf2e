#include "compat/trtexec/open_engine.h"

#include <algorithm>

#include "api/compat_exports.h"
#include "base/io/file.h"
#include "base/text.h"
#include "cli_support/console.h"
#include "cli_support/destinations.h"
#include "compat/core/cuda_calls.h"
#include "compat/core/plugins/registry.h"
#include "compat/trtexec/inputs.h"
#include "compat/trtexec/layer_precision.h"
#include "compat/trtexec/log.h"

namespace ingot::exec {
namespace {

using SharedEngines = std::shared_ptr<compat::EngineSet>;

/// A tensor keeps the model's type unless the flag gives another.
void set_io_types(const std::vector<std::optional<DataType>>& types, const std::vector<compat::NetworkTensor*>& tensors,
                  const char* flag) {
  if (types.size() > 1 && types.size() != tensors.size()) {
    throw Error(Code::invalid_argument, fmt::format("it has {} formats for {} tensors", types.size(), tensors.size()),
                flag, "give one for each, or one for all");
  }
  for (size_t at = 0; at < tensors.size(); ++at) {
    if (!tensors[at]->type) tensors[at]->type = tensors[at]->declared.type;
    if (!types.empty() && types[std::min(at, types.size() - 1)])
      tensors[at]->type = types[std::min(at, types.size() - 1)];
  }
}

/// trtexec times int8 without calibration by using dummy ranges. Here they come from the inputs of the run.
Calibration inputs_as_sample(Settings settings, const compat::Source& source, BuildOptions options) {
  log_warning(
      fmt::format("with no --calib and no Q/DQ nodes, ranges come from the {} inputs of this run: "
                  "use this engine for timing only",
                  settings.input_files.empty() ? "random" : "loaded"));
  Calibration calibration = std::exchange(options.calibration, {});
  options.precision = Precision::fp32;
  options.time_limit = 0;
  options.logger = {};
  options.float_layers = {};
  if (settings.used_profile > 0)
    std::tie(settings.shapes, settings.input_files) = std::tuple(Spec<Shape>(), Spec<std::string>());
  const Engine engine = build(internal::network_of(source.model), options);
  calibration.samples = [sample = std::optional(make_inputs(settings, engine))]() mutable {
    return std::exchange(sample, std::nullopt);
  };
  calibration.timing_only = true;
  return calibration;
}

compat::BuildRequest build_request(const Settings& settings, const compat::Definition& network,
                                   const std::vector<TensorInfo>& inputs) {
  const BuildSettings& build = settings.build;
  compat::BuildRequest request = {build.options, build.allowed, build.constraints, profiles_to_build(settings, inputs)};
  request.takes_any_type = true;
  request.options.device = compat::choose_device(settings.device);
  request.options.logger = make_logger(settings.verbose);

  std::string& cache = request.options.calibration.path;
  const bool has_ranges = !cache.empty() || compat::has_quantizers(network);
  request.allowed.fp16 |= build.best;
  request.allowed.int8 |= build.best && has_ranges;
  const bool quantizes = request.allowed.int8 || request.allowed.fp8;
  if (build.best && !quantizes) log_warning("--best takes fp16: int8 needs --calib or Q/DQ nodes");
  if (!quantizes && !std::exchange(cache, {}).empty())
    log_warning("--calib changes nothing without --int8, --fp8 or --best");
  if (quantizes && !has_ranges) request.calibrator = std::bind_front(inputs_as_sample, settings);
  return request;
}

void check_destinations(const Settings& settings, std::vector<cli::ProtectedFile> protected_files) {
  protected_files.push_back({settings.build.options.calibration.path, "the calibration cache"});
  for (const auto& [name, path] : settings.input_files) protected_files.push_back({path, "an input"});
  const ReportSettings& report = settings.report;
  for (const auto& [flag, path] : {std::pair("--saveEngine", settings.save_path),
                                   {"--exportTimes", report.times_path},
                                   {"--exportOutput", report.output_path},
                                   {"--exportProfile", report.profile_path},
                                   {"--exportLayerInfo", report.layers_path}}) {
    if (path.empty()) continue;
    cli::check_destination(path, "writing it", flag, protected_files);
    protected_files.push_back({path, fmt::format("what {} writes", flag)});
  }
}

SharedEngines load_engine(const Settings& settings) {
  check_destinations(settings, {{settings.load_path, "the engine"}, {settings.onnx_path, "the model"}});
  const cli::Stopwatch stopwatch;
  const LoadOptions options = {.device = compat::choose_device(settings.device),
                               .logger = make_logger(settings.verbose)};
  SharedEngines engines = at_place("file " + quote(settings.load_path), [&] {
    return compat::EngineSet::load(read_file(settings.load_path), std::nullopt, options);
  });
  log_info(fmt::format("Engine deserialized in {:g} sec.", stopwatch.ms() / 1000));
  return engines;
}

SharedEngines build_engine(const Settings& settings) {
  const Network model = Network::from_onnx(settings.onnx_path);
  check_destinations(settings, cli::files_of_model(settings.onnx_path, model));
  compat::Definition network({}, 0, {});
  for (const compat::UnsupportedNode& node : network.parse(internal::model_of(model))) {
    if (node.error.code() != Code::unsupported) throw Error(node.error);  // The build lists all the others at once.
  }
  set_io_types(settings.build.input_types, network.inputs, "--inputIOFormats");
  set_io_types(settings.build.output_types, network.outputs, "--outputIOFormats");
  const compat::BuildRequest request = build_request(settings, network, model.inputs());
  ask_layer_types(settings.build, network, request.options.logger);
  log_info("Precision: " + to_string(request.allowed.narrowest()));
  const cli::Stopwatch stopwatch;
  SharedEngines engines = compat::build_engines(network, request);
  log_info(fmt::format("Engine built in {:g} sec.", stopwatch.ms() / 1000));
  return engines;
}

}  // namespace

SharedEngines open_engine(const Settings& settings) {
  for (const std::string& path : settings.plugins) compat::Registry::instance().load(path);
  return settings.load_path.empty() ? build_engine(settings) : load_engine(settings);
}

}  // namespace ingot::exec
