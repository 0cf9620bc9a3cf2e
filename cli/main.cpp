#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>

#include "base/error.h"
#include "base/io/file.h"
#include "commands.h"
#include "console.h"
#include "exec/exec.h"
#include "serve.h"
#include "values.h"

namespace ingot::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

using Handler = std::function<void(const std::string&)>;

/// An option whose value `handle` parses; an `Error` from it is a mistake in usage.
CLI::Option* add_value(CLI::App& command, const std::string& flag, const std::string& shown, const std::string& help,
                       const Handler& handle) {
  const auto handle_each = [flag, handle](const CLI::results_t& values) {
    for (const std::string& value : values) at_place(flag, [&] { handle(value); });
    return true;
  };
  // One value each time: CLI11 would otherwise take "[1, 3]" for a list, and a later path for another value.
  return command.add_option(flag, handle_each, help)
      ->type_name(shown)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void add_plugin_option(CLI::App& command, Request& request) {
  add_value(command, "--plugin", "LIB", "A library of plugins, or an ONNX file of functions",
            [&](const std::string& value) { request.plugin_files.push_back(value); });
}

void add_build_options(CLI::App& command, Request& request) {
  BuildOptions& build = request.build;
  const auto add_for_models = [&](const char* flag, const char* shown, const char* help, const Handler& handle) {
    add_value(command, flag, shown, help, [&request, flag, handle](const std::string& value) {
      request.build_flags.emplace_back(flag);
      handle(value);
    })->group("Build options");
  };
  add_value(command, "--device", "D", "cpu, cuda or cuda:N (default: INGOT_DEVICE, else a GPU, else the CPU)",
            [&](const std::string& value) { build.device = Device::parse(value); });
  add_value(command, "--shape", "NAME=DIMS", "An input's shape, as 1x3x224x224, or its range, as MIN:OPT:MAX",
            [&](const std::string& value) {
              const auto [name, range] = split_assignment(value);
              build.shapes[name] = parse_shape_range(range);
            });
  add_for_models("--precision", "P", "fp32 (default), tf32, fp16, bf16, int8 or fp8",
                 [&](const std::string& value) { build.precision = parse_precision(value); });
  add_for_models("--calibration", "DIR|CACHE", "For int8, fp8 and fp16: a folder of .npy or .npz samples, or a cache",
                 [&](const std::string& value) { build.calibration.path = value; });
  add_for_models("--calibration-method", "M", "min-max (default), entropy, percentile, or a percentile such as 99.99",
                 [&](const std::string& value) { parse_calibration_method(value, build.calibration); });
  const auto calibrate_plainly = [&request] {
    request.build_flags.emplace_back("--plain-calibration");
    request.build.calibration.plain = true;
  };
  command.add_flag_callback("--plain-calibration", calibrate_plainly, "Measure ranges alone, and nothing of channels")
      ->group("Build options");
  add_for_models("--save-calibration", "FILE", "Write the measured ranges as a cache", [&](const std::string& value) {
    request.saved_calibration = value;
    build.calibration.write_cache = [value](const std::string& text) { write_file(value, text); };
  });
  add_for_models("--max-error", "E", "Keep layers in higher precision until the outputs' relative error is at most E",
                 [&](const std::string& value) { build.max_error = parse_error_bound(value); });
  add_for_models("--float-layer", "GLOB", "Keep the ONNX nodes of that name in FP32, or in int8 and fp8 unquantised",
                 [&](const std::string& value) { build.float_layers.push_back(value); });
  add_for_models("--io-type", "NAME=TYPE", "Another type for an input or an output", [&](const std::string& value) {
    const auto [name, type] = split_assignment(value);
    build.io_types[name] = parse_type(type);
  });
  add_for_models("--workspace-limit", "SIZE", "The most scratch memory for one step, as 512M (default: 1G)",
                 [&](const std::string& value) { build.workspace_limit = parse_byte_size(value); });
  add_for_models("--exclude-tactic", "GLOB", "Leave out tactics, as 'cudnn/*'",
                 [&](const std::string& value) { build.exclude_tactics.push_back(value); });
  add_for_models("--time-limit", "S", "Seconds of tuning; 0 takes untimed defaults",
                 [&](const std::string& value) { build.time_limit = parse_seconds(value); });
  add_for_models("--timing-cache", "FILE", "Where to keep timings ('' for nowhere; default: the user's cache)",
                 [&](const std::string& value) { build.timing_cache = value; });
  add_plugin_option(command, request);
  command.add_flag("-v,--verbose", request.verbose, "Say what happens");
}

CLI::App& add_build(CLI::App& app, Request& request) {
  CLI::App& command = *app.add_subcommand("build", "Compile an ONNX model into an engine");
  command.add_option("MODEL", request.path, "An ONNX file")->required();
  command.add_option("-o,--output", request.output, "The engine to write")->type_name("ENGINE")->required();
  add_value(command, "--streams", "N", "Size GPU kernels for so many contexts at once (default: 1)",
            [&](const std::string& value) { request.build.streams = parse_count(value); });
  add_build_options(command, request);
  return command;
}

CLI::App& add_running(CLI::App& app, Request& request, const char* name, const char* help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("ENGINE", request.path, "An engine, or an ONNX model to build first")->required();
  add_value(command, "-i,--input", "[NAME=]FILE", "A .npy or .pb tensor; those without a name fill the inputs in order",
            [&](const std::string& value) { request.inputs.push_back(value); });
  add_build_options(command, request);
  return command;
}

CLI::App& add_run(CLI::App& app, Request& request) {
  CLI::App& command = add_running(app, request, "run", "Run one inference");
  command.add_option("-o,--output", request.output, "A folder for output_0.npy and so on")->type_name("DIR");
  add_value(command, "--format", "F", "npy (default) or pb",
            [&](const std::string& value) { request.format = parse_format(value); });
  command.add_flag("--random", request.random, "Make up the inputs that are not given");
  return command;
}

CLI::App& add_bench(CLI::App& app, Request& request) {
  CLI::App& command = add_running(app, request, "bench", "Time an engine");
  add_value(command, "--threads", "N", "Threads for one run on a CPU (default: all cores)",
            [&](const std::string& value) { request.threads = parse_count(value); });
  add_value(command, "--streams", "N", "Also measure so many contexts at once, and build a model for that",
            [&](const std::string& value) { request.streams = request.build.streams = parse_count(value); });
  add_value(command, "--duration", "S", "Seconds to measure for (default: 1)",
            [&](const std::string& value) { request.seconds = parse_seconds(value); });
  command.add_flag("--profile", request.profile, "Time each step");
  add_value(command, "--peak-tflops", "R", "The device's top arithmetic rate, for the floors in a profile",
            [&](const std::string& value) { request.peak_tflops = parse_rate(value); });
  add_value(command, "--peak-gbps", "R", "The device's memory bandwidth in GB/s, likewise",
            [&](const std::string& value) { request.peak_gbps = parse_rate(value); });
  command.add_flag("--json", request.json, "Print one JSON object");
  return command;
}

CLI::App& add_inspect(CLI::App& app, Request& request) {
  CLI::App& command = add_running(app, request, "inspect", "Show an engine's steps, or why a model does not import");
  CLI::Option* json = command.add_flag("--json", request.json, "Print one JSON object");
  command.add_option("--html", request.html, "Write a page with the graph and each step's time")->type_name("FILE");
  add_value(command, "--step", "N", "Show a step in full, with every tactic and its source",
            [&](const std::string& value) { request.steps.push_back(parse_count(value)); })
      ->excludes(json);
  command.add_flag("--profile", request.profile, "Run the engine to time each step, as --html does");
  return command;
}

CLI::App& add_verify(CLI::App& app, Request& request) {
  CLI::App& command = add_running(app, request, "verify", "Check an engine's results, and find what makes them wrong");
  command.add_option("--data", request.data, "A folder of input_K and output_K files")
      ->type_name("DIR")
      ->excludes("--input");
  command.add_option("--reduce", request.reduced, "Write a small model that fails likewise")->type_name("SMALL.onnx");
  add_value(command, "--tolerance", "E", "The relative error to allow (default: what suits the precision)",
            [&](const std::string& value) { request.tolerance = parse_rate(value); });
  return command;
}

int run_program(int count, char** words) {
  if (count > 1 && words[1] == std::string_view("exec")) return exec::run({words + 2, words + count});
  if (count > 1 && std::string_view(words[1]) == "serve") serve_command({words + 2, words + count});
  Request request;
  CLI::App app("Ingot compiles ONNX models into tuned engines, and runs them on a GPU or a CPU.", "ingot");
  app.set_version_flag("--version", "ingot " INGOT_VERSION);
  app.require_subcommand(0, 1);
  const CLI::App& build = add_build(app, request);
  const CLI::App& run = add_run(app, request);
  const CLI::App& bench = add_bench(app, request);
  const CLI::App& inspect = add_inspect(app, request);
  const CLI::App& verify = add_verify(app, request);
  app.add_subcommand("serve", "Serve engines over HTTP and gRPC");  // Only for the help.
  app.add_subcommand("exec", "Build, run and time an engine, with trtexec's flags");
  CLI::App& doctor = *app.add_subcommand("doctor", "List the devices and libraries, and what is missing");
  add_plugin_option(doctor, request);
  doctor.add_flag("-v,--verbose", request.verbose, "Changes nothing: the list is always complete");
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  } catch (const Error& error) {
    print_error(error.what());
    return usage_status;
  }

  for (const std::string& file : request.plugin_files) {
    std::ranges::copy(Plugin::load(file), std::back_inserter(request.build.plugins));
  }
  if (build.parsed()) {
    build_command(request);
  } else if (run.parsed()) {
    run_command(request);
  } else if (bench.parsed()) {
    bench_command(request);
  } else if (inspect.parsed()) {
    if (!inspect_command(request)) return failure_status;
  } else if (verify.parsed()) {
    if (!verify_command(request)) return failure_status;
  } else if (doctor.parsed()) {
    if (!doctor_command(request)) return failure_status;
  } else {
    std::cerr << app.help();
    return usage_status;
  }
  finish_output();
  return 0;
}

}  // namespace
}  // namespace ingot::cli

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  std::signal(SIGXFSZ, SIG_IGN);     // A limit on file sizes is then an error with a message.
  try {
    return ingot::cli::run_program(count, words);
  } catch (...) {
    ingot::cli::print_error(ingot::current_error().what());
    return ingot::cli::failure_status;
  }
}
