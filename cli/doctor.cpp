#include "api/devices.h"
#include "base/characters.h"
#include "base/error.h"
#include "base/io/file.h"
#include "cli/commands.h"
#include "cli_support/console.h"
#include "plugin/definition.h"
#include "tune/worker_process.h"

namespace ingot::cli {
namespace {

std::vector<Finding> diagnose(Device::Kind kind, const char* name) {
  try {
    return backend_for(kind).diagnose();
  } catch (const std::exception&) {
    const Error error = current_error();
    return {{name, false, error.cause(), error.remedy()}};
  }
}

Finding diagnose_worker() {
  const std::string path = worker_path();
  if (!path.empty()) return {"tuning worker", true, path};
  return {"tuning worker", false, "builds take untimed defaults", "install ingot-worker with the rest of Ingot"};
}

Finding diagnose_cache() {
  const std::string folder = cache_folder();
  if (!folder.empty()) return {"cache folder", true, folder};
  return {"cache folder", false, "every build tunes anew", "set XDG_CACHE_HOME to a writable folder"};
}

std::vector<Finding> diagnose_plugins(const std::vector<Plugin>& plugins) {
  std::vector<Finding> findings;
  for (const Plugin& plugin : plugins) {
    const PluginDefinition& definition = *PluginDefinition::of(plugin);
    const IngotPlugin& code = definition.code;
    const char* form = definition.function        ? "an ONNX function"
                       : code.run_cuda == nullptr ? "a CPU function"
                       : code.run_cpu == nullptr  ? "a CUDA launch"
                                                  : "a CPU function and a CUDA launch";
    findings.push_back({printable(plugin.name()), true, fmt::format("{} has {}", plugin_label(definition), form)});
  }
  return findings;
}

void print_findings(std::string_view title, const std::vector<Finding>& findings) {
  print_result(title);
  for (const Finding& finding : findings) {
    print_result(fmt::format("  {:<8}{:<16} {}", finding.found ? "ok" : "missing", finding.name, finding.detail));
    if (!finding.remedy.empty()) print_result(fmt::format("{:27}to fix it, {}", "", finding.remedy));
  }
}

}  // namespace

bool doctor_command(const Arguments& args) {
  print_findings("Ingot " INGOT_VERSION, {diagnose_worker(), diagnose_cache()});
  print_findings("CPU", diagnose(Device::Kind::cpu, "back end"));
  print_findings("CUDA", diagnose(Device::Kind::cuda, "back end"));
  if (!args.build.plugins.empty()) print_findings("Plugins", diagnose_plugins(args.build.plugins));
  try {
    print_result("Builds use " + device_for_build(std::nullopt).text());
    return true;
  } catch (const Error& error) {
    print_error(error.what());
    return false;
  }
}

}  // namespace ingot::cli
