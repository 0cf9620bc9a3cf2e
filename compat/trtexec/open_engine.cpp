#include "compat/trtexec/open_engine.h"

#include <algorithm>

#include "base/data_type.h"
#include "base/text.h"
#include "cli_support/console.h"
#include "cli_support/destinations.h"
#include "compat/trtexec/inputs.h"
#include "compat/trtexec/layer_precision.h"
#include "compat/trtexec/log.h"

namespace ingot::exec {
namespace {

bool is_quantized(Precision precision) {
  return precision == Precision::int8 || precision == Precision::fp8;
}

bool has_quantization_nodes(const Network& network) {
  return std::ranges::count(network.nodes(), "DequantizeLinear", &NodeInfo::op_type) > 0;
}

std::vector<Plugin> load_plugins(const Settings& settings) {
  std::vector<Plugin> plugins;
  for (const std::string& path : settings.plugins) std::ranges::copy(Plugin::load(path), std::back_inserter(plugins));
  return plugins;
}

void add_io_types(BuildOptions& options, const std::vector<std::optional<DataType>>& types,
                  const std::vector<TensorInfo>& tensors, const char* flag) {
  if (types.empty()) return;
  if (types.size() != 1 && types.size() != tensors.size()) {
    throw Error(Code::invalid_argument, fmt::format("it has {} formats for {} tensors", types.size(), tensors.size()),
                flag, "give one for each, or one for all");
  }
  for (size_t position = 0; position < tensors.size(); ++position) {
    const TensorInfo& tensor = tensors[position];
    const DataType type = types[std::min(position, types.size() - 1)].value_or(tensor.type);
    if (type == tensor.type) continue;
    if (type == DataType::int8 && is_float(tensor.type)) {
      throw Error(Code::unsupported, fmt::format("{} would be cast to int8, not scaled", quote(tensor.name)), flag,
                  "keep it in fp32 or fp16");
    }
    options.io_types[tensor.name] = type;
  }
}

/// trtexec times int8 without calibration by using dummy ranges. Here they come from the inputs of the run.
SampleSource inputs_as_sample(const Settings& settings, const Network& network, BuildOptions options) {
  log_warning(
      fmt::format("with no --calib and no Q/DQ nodes, ranges come from the {} inputs of this run: "
                  "use this engine for timing only",
                  settings.input_files.empty() ? "random" : "loaded"));
  options.precision = Precision::fp32;
  options.time_limit = 0;
  options.logger = {};
  options.float_layers = {};
  return [sample = std::optional(make_inputs(settings, build(network, options)))]() mutable {
    return std::exchange(sample, std::nullopt);
  };
}

BuildOptions build_options(const Settings& settings, const Network& network) {
  BuildOptions options = settings.build.options;
  options.device = compat::choose_device(settings.device);
  options.logger = make_logger(settings.verbose);
  options.plugins = load_plugins(settings);
  options.shapes = shapes_to_build(settings, network.inputs());
  add_io_types(options, settings.build.input_types, network.inputs(), "--inputIOFormats");
  add_io_types(options, settings.build.output_types, network.outputs(), "--outputIOFormats");

  const bool has_ranges = !options.calibration.path.empty() || has_quantization_nodes(network);
  compat::AllowedPrecisions allowed = settings.build.allowed;
  allowed.fp16 |= settings.build.best;
  allowed.int8 |= settings.build.best && has_ranges;
  options.precision = allowed.narrowest();
  if (settings.build.best && !is_quantized(options.precision)) {
    log_warning("--best takes fp16: int8 needs --calib or Q/DQ nodes");
  }
  if (!is_quantized(options.precision) && !std::exchange(options.calibration.path, {}).empty()) {
    log_warning("--calib changes nothing without --int8, --fp8 or --best");
  }
  options.float_layers = layers_to_keep(settings.build, network, options);
  if (is_quantized(options.precision) && !has_ranges) {
    options.calibration.samples = inputs_as_sample(settings, network, options);
    options.calibration.timing_only = true;
  }
  return options;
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

Engine load_engine(const Settings& settings) {
  check_destinations(settings, {{settings.load_path, "the engine"}, {settings.onnx_path, "the model"}});
  if (settings.used_profile > 0 && settings.shapes.empty()) {
    throw Error(Code::unsupported, "a saved engine has one range, which covers its profiles", "--useProfile",
                "give that profile's shapes with --shapes");
  }
  const cli::Stopwatch stopwatch;
  const Engine engine = Engine::load(settings.load_path, {.device = compat::choose_device(settings.device),
                                                          .logger = make_logger(settings.verbose),
                                                          .plugins = load_plugins(settings)});
  log_info(fmt::format("Engine deserialized in {:g} sec.", stopwatch.ms() / 1000));
  return engine;
}

}  // namespace

Engine open_engine(const Settings& settings) {
  if (!settings.load_path.empty()) return load_engine(settings);
  const Network network = Network::from_onnx(settings.onnx_path);
  check_destinations(settings, cli::files_of_model(settings.onnx_path, network));
  const BuildOptions options = build_options(settings, network);
  log_info("Precision: " + to_string(options.precision));
  const cli::Stopwatch stopwatch;
  const Engine engine = build(network, options);
  log_info(fmt::format("Engine built in {:g} sec.", stopwatch.ms() / 1000));
  return engine;
}

}  // namespace ingot::exec
