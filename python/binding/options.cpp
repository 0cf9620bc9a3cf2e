#include "values.h"

namespace ingot::python {
namespace {

std::optional<Device> device_option(const nb::dict& options) {
  const auto name = option<std::optional<std::string>>(options, "device");
  return name ? std::optional(Device::parse(*name)) : std::nullopt;
}

Logger logger_option(const nb::dict& options) {
  if (options["logger"].is_none()) return {};
  return [log = Function(options["logger"])](Severity severity, const std::string& message) {
    const Locked scope;
    log(static_cast<int>(severity), readable(message));
  };
}

/// There always is one, since Python handles Ctrl-C only while it runs Python code.
ProgressCallback progress_option(const nb::dict& options) {
  return [report = Function(options["progress"])](const Progress& now) {
    const Locked scope;
    return report(readable(now.phase), now.done, now.total).ptr() == Py_True;
  };
}

std::vector<Plugin> plugins_option(const nb::dict& options) {
  return nb::cast<std::vector<Plugin>>(options["plugins"]);
}

SampleSource samples_option(const nb::dict& options) {
  if (options["samples"].is_none()) return {};
  return [next = Function(options["samples"])]() -> std::optional<std::map<std::string, Tensor>> {
    const Locked scope;
    const nb::object given = next();
    if (given.is_none()) return std::nullopt;
    std::map<std::string, Tensor> sample;
    const auto [tensors, stream] = nb::cast<std::pair<std::map<std::string, Memory>, uintptr_t>>(given);
    for (const auto& [name, memory] : tensors) sample[name] = copy_of(memory, stream);
    return sample;
  };
}

Calibration calibration_option(const nb::dict& options) {
  Calibration calibration = {.path = path_of(option<nb::bytes>(options, "calibration_path")),
                             .samples = samples_option(options),
                             .cache = option<std::string>(options, "cache"),
                             .method = static_cast<CalibrationMethod>(option<int>(options, "method")),
                             .percentile = option<double>(options, "percentile"),
                             .plain = option<bool>(options, "plain")};
  if (!options["write_cache"].is_none()) {
    calibration.write_cache = [write = Function(options["write_cache"])](const std::string& text) {
      const Locked scope;
      write(readable(text));
    };
  }
  return calibration;
}

}  // namespace

BuildOptions build_options(const nb::dict& options) {
  BuildOptions build;
  build.device = device_option(options);
  build.precision = static_cast<Precision>(option<int>(options, "precision"));
  for (const auto& [name, range] : option<std::map<std::string, std::tuple<Shape, Shape, Shape>>>(options, "shapes")) {
    build.shapes[name] = std::make_from_tuple<ShapeRange>(range);
  }
  for (const auto& [name, type] : option<std::map<std::string, int>>(options, "io_types")) {
    build.io_types[name] = static_cast<DataType>(type);
  }
  build.workspace_limit = option<size_t>(options, "workspace_limit");
  build.exclude_tactics = option<std::vector<std::string>>(options, "exclude_tactics");
  build.time_limit = option<std::optional<double>>(options, "time_limit");
  if (!options["timing_cache"].is_none()) build.timing_cache = path_of(option<nb::bytes>(options, "timing_cache"));
  build.logger = logger_option(options);
  build.progress = progress_option(options);
  build.streams = option<int>(options, "streams");
  build.calibration = calibration_option(options);
  build.max_error = option<std::optional<double>>(options, "max_error");
  build.float_layers = option<std::vector<std::string>>(options, "float_layers");
  build.plugins = plugins_option(options);
  return build;
}

LoadOptions load_options(const nb::dict& options) {
  LoadOptions load;
  load.device = device_option(options);
  load.allow_rebuild = option<bool>(options, "allow_rebuild");
  load.logger = logger_option(options);
  load.progress = progress_option(options);
  load.plugins = plugins_option(options);
  return load;
}

}  // namespace ingot::python
