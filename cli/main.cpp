#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/python_command.h"
#include "cli/tensor_files.h"
#include "cli_support/console.h"
#include "compat/trtexec/exec.h"
#include "options/table.h"

namespace ingot::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

using Handler = std::function<void(const std::string&)>;

/// An option whose value `handle` parses; an `Error` from it is a usage error.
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

void add_plugin_option(CLI::App& command, Arguments& args) {
  add_value(command, "--plugin", "LIB", "A library of plugins, or an ONNX file of functions",
            [&](const std::string& value) { args.plugin_files.push_back(value); });
}

/// Adds the flags of the option table.
void add_build_options(CLI::App& command, Arguments& args) {
  for_each_build_option([&](auto /*member*/, const BuildOption& option, auto set) {
    const OptionFlag flag = option.flag;
    if (flag.name == nullptr || (flag.scope == FlagScope::build_command && command.get_name() != "build")) return;
    const auto handle = [&args, flag, set](const std::string& value) {
      if (flag.scope == FlagScope::models) args.build_flags.emplace_back(flag.name);
      set(args.build, value);
    };
    CLI::Option* added = flag.value == nullptr ? command.add_flag_callback(
                                                     flag.name, [handle] { handle(""); }, flag.help)
                                               : add_value(command, flag.name, flag.value, flag.help, handle);
    if (flag.scope == FlagScope::models) added->group("Build options");
  });
  command.get_option("--save-calibration")->each([&](const std::string& path) { args.saved_calibration = path; });
  add_value(command, "--timeout", "S", "Fail if the build takes longer, whatever its phase",
            [&](const std::string& value) { args.timeout = flags::parse_seconds(value); });
  add_plugin_option(command, args);
  command.add_flag("-v,--verbose", args.verbose, "Say what happens");
}

CLI::App& add_build(CLI::App& app, Arguments& args) {
  CLI::App& command = *app.add_subcommand("build", "Compile an ONNX model into an engine");
  command.add_option("MODEL", args.path, "An ONNX file")->required();
  command.add_option("-o,--output", args.output, "The engine to write")->type_name("ENGINE")->required();
  add_build_options(command, args);
  return command;
}

CLI::App& add_refit(CLI::App& app, Arguments& args) {
  CLI::App& command = *app.add_subcommand("refit", "Give an engine other weights, without tuning it again");
  command.add_option("ENGINE", args.path, "An engine")->required();
  command.add_option("MODEL", args.weights, "An ONNX file with the engine's graph, and the new weights")->required();
  command.add_option("-o,--output", args.output, "The engine to write")->type_name("ENGINE")->required();
  add_plugin_option(command, args);
  return command;
}

CLI::App& add_running(CLI::App& app, Arguments& args, const char* name, const char* help) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("ENGINE", args.path, "An engine, or an ONNX model to build first")->required();
  add_value(command, "-i,--input", "[NAME=]FILE", "A .npy or .pb tensor; those without a name fill the inputs in order",
            [&](const std::string& value) { args.inputs.push_back(value); });
  add_build_options(command, args);
  return command;
}

CLI::App& add_run(CLI::App& app, Arguments& args) {
  CLI::App& command = add_running(app, args, "run", "Run one inference");
  command.add_option("-o,--output", args.output, "A folder for output_0.npy and so on")->type_name("DIR");
  add_value(command, "--format", "F", "npy (default) or pb",
            [&](const std::string& value) { args.format = parse_format(value); });
  command.add_flag("--random", args.random, "Make up the inputs that are not given");
  return command;
}

CLI::App& add_bench(CLI::App& app, Arguments& args) {
  CLI::App& command = add_running(app, args, "bench", "Time an engine");
  add_value(command, "--threads", "N", "Threads for one run on a CPU (default: all cores)",
            [&](const std::string& value) { args.threads = flags::parse_count(value); });
  add_value(command, "--streams", "N", "Also measure so many contexts at once, and build a model for that",
            [&](const std::string& value) { args.streams = args.build.streams = flags::parse_count(value); });
  add_value(command, "--duration", "S", "Seconds to measure for (default: 1)",
            [&](const std::string& value) { args.seconds = flags::parse_seconds(value); });
  command.add_flag("--profile", args.profile, "Time each step");
  command.add_flag("--draw-shapes", args.draws_shapes, "Also time first runs at shapes drawn from the inputs' ranges");
  add_value(command, "--peak-tflops", "R", "The device's top arithmetic rate, for the floors in a profile",
            [&](const std::string& value) { args.peak_tflops = flags::parse_rate(value); });
  add_value(command, "--peak-gbps", "R", "The device's memory bandwidth in GB/s, likewise",
            [&](const std::string& value) { args.peak_gbps = flags::parse_rate(value); });
  command.add_flag("--json", args.json, "Print one JSON object");
  return command;
}

CLI::App& add_inspect(CLI::App& app, Arguments& args) {
  CLI::App& command = add_running(app, args, "inspect", "Show an engine's steps, or why a model does not import");
  CLI::Option* json = command.add_flag("--json", args.json, "Print one JSON object");
  command.add_option("--html", args.html, "Write a page with the graph and each step's time")->type_name("FILE");
  add_value(command, "--step", "N", "Show a step in full, with every tactic and its source",
            [&](const std::string& value) { args.steps.push_back(flags::parse_count(value)); })
      ->excludes(json);
  command.add_flag("--profile", args.profile, "Run the engine to time each step, as --html does");
  return command;
}

CLI::App& add_verify(CLI::App& app, Arguments& args) {
  CLI::App& command = add_running(app, args, "verify", "Check an engine's results, and find what makes them wrong");
  command.add_option("--data", args.data, "A folder of input_K and output_K files")
      ->type_name("DIR")
      ->excludes("--input");
  command.add_option("--reduce", args.reduced, "Write a small model that fails likewise")->type_name("SMALL.onnx");
  add_value(command, "--tolerance", "E", "The relative error to allow (default: what suits the precision)",
            [&](const std::string& value) { args.tolerance = flags::parse_rate(value); });
  return command;
}

int run_program(int count, char** words) {
  if (count > 1 && words[1] == std::string_view("exec")) return exec::run({words + 2, words + count});
  if (count > 1 && (words[1] == std::string_view("serve") || words[1] == std::string_view("generate"))) {
    python_command({words + 1, words + count});
  }
  Arguments args;
  CLI::App app("Ingot compiles ONNX models into tuned engines, and runs them on a GPU or a CPU.", "ingot");
  app.set_version_flag("--version", "ingot " INGOT_VERSION);
  app.require_subcommand(0, 1);
  const CLI::App& build = add_build(app, args);
  const CLI::App& refit = add_refit(app, args);
  const CLI::App& run = add_run(app, args);
  const CLI::App& bench = add_bench(app, args);
  const CLI::App& inspect = add_inspect(app, args);
  const CLI::App& verify = add_verify(app, args);
  app.add_subcommand("serve", "Serve engines over HTTP and gRPC");  // Only for the help.
  app.add_subcommand("generate", "Generate text with a language or speech model");
  app.add_subcommand("exec", "Build, run and time an engine, with trtexec's flags");
  CLI::App& doctor = *app.add_subcommand("doctor", "List the devices and libraries, and what is missing");
  add_plugin_option(doctor, args);
  doctor.add_flag("-v,--verbose", args.verbose, "Changes nothing: the list is always complete");
  CLI::App& paths = *app.add_subcommand("paths", "Print where the headers and the libraries are");
  std::string part;
  paths.add_option("PART", part, "include, lib, library, cmake, pkg-config, triton or onnxruntime (default: all)");
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  } catch (const Error& error) {
    print_error(error.what());
    return usage_status;
  }

  for (const std::string& file : args.plugin_files) {
    std::ranges::copy(Plugin::load(file), std::back_inserter(args.build.plugins));
  }
  if (build.parsed()) {
    build_command(args);
  } else if (refit.parsed()) {
    refit_command(args);
  } else if (run.parsed()) {
    run_command(args);
  } else if (bench.parsed()) {
    bench_command(args);
  } else if (inspect.parsed()) {
    if (!inspect_command(args)) return failure_status;
  } else if (verify.parsed()) {
    if (!verify_command(args)) return failure_status;
  } else if (paths.parsed()) {
    paths_command(part);
  } else if (doctor.parsed()) {
    if (!doctor_command(args)) return failure_status;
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
