#include "compat/trtexec/exec.h"

#include <ingot/version.h>

#include "base/error.h"
#include "base/shape.h"
#include "base/text.h"
#include "compat/trtexec/layers.h"
#include "compat/trtexec/log.h"
#include "compat/trtexec/open_engine.h"
#include "compat/trtexec/outputs.h"
#include "compat/trtexec/timing.h"

namespace ingot::exec {
namespace {

void log_bindings(const char* role, const std::vector<TensorInfo>& infos, const Tensors& tensors) {
  for (const TensorInfo& info : infos) {
    log_info(fmt::format("{} binding for {} with dimensions {} is created.", role, info.name,
                         shape_text(tensors.at(info.name).shape())));
  }
}

void infer(const Settings& settings, const Engine& engine) {
  const Tensors inputs = make_inputs(settings, engine);
  const InferenceSetup setup = {engine, inputs, engine.run(inputs), settings.timing};
  log_bindings("Input", engine.inputs(), setup.inputs);
  log_bindings("Output", engine.outputs(), setup.outputs);
  // trtexec's releases differ in these two defaults, so a log should state them.
  const bool is_gpu = engine.device().kind == Device::Kind::cuda;
  log_info(fmt::format("Data transfers: {}", is_gpu && settings.timing.transfers ? "Enabled" : "Disabled"));
  log_info(fmt::format("CUDA Graph: {}", is_gpu ? "Enabled" : "Disabled"));
  log_info("Starting inference");
  report_times(measure(setup), settings.timing, settings.report);
  report_outputs(setup, settings.report);
  report_profile(setup, settings.report);
  check_accuracy(setup, settings.accuracy);
}

void execute(const Settings& settings) {
  for (const std::string& note : settings.notes) log_warning(note);
  const std::shared_ptr<compat::EngineSet> engines = open_engine(settings);
  const Engine engine = engines->engine(settings.used_profile);
  for (const auto& [name, range] : engine.shape_ranges()) {
    log_info(fmt::format("Input build shape: {}={}+{}+{}", name, shape_text(range.min), shape_text(range.opt),
                         shape_text(range.max)));
  }
  if (!settings.save_path.empty()) engines->save(settings.save_path);
  report_layers(engine, settings.report);
  if (settings.skip_inference) {
    log_info("Skipped inference phase since --skipInference is added.");
  } else {
    infer(settings, engine);
  }
}

}  // namespace

int run(const std::vector<std::string>& words) {
  const auto announce = [&](const char* state) {
    cli::print_result(
        fmt::format("&&&& {} Ingot.exec [Ingot v{}] # ingot exec {}", state, version(), join(words, " ")));
    cli::finish_output();
  };
  std::optional<Settings> settings;
  try {
    settings = parse_flags(words);
    if (settings->help) {
      cli::print_result(help_text());
      return 0;
    }
    announce("RUNNING");
    execute(*settings);
  } catch (const std::exception&) {
    if (!settings) announce("RUNNING");
    log_error(current_error().what());
    announce("FAILED");
    return settings ? 1 : 2;
  }
  announce("PASSED");
  return 0;
}

}  // namespace ingot::exec
