#include "integrations/common/engine_cache.h"

#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/shape.h"
#include "base/text.h"
#include "network/serialize.h"

namespace ingot::integration {
namespace {

namespace fs = std::filesystem;

/// Changes when the file does, or any file in the folder.
std::string stamp_of(const std::string& path) {
  std::set<std::string> stamps;
  const auto add = [&](const fs::directory_entry& file) {
    if (!file.is_regular_file()) return;
    stamps.insert(fmt::format("{} {} {}", file.path().string(), file.file_size(),
                              file.last_write_time().time_since_epoch().count()));
  };
  add(fs::directory_entry(path));
  if (fs::is_directory(path)) {
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(path)) add(file);
  }
  return join(stamps, "\n");
}

std::string key_of(const std::string& model, const Settings& settings) {
  const BuildOptions& options = settings.build;
  const std::string device = options.device ? to_string(*options.device) : environment("INGOT_DEVICE");
  std::string text = fmt::format("{} {} {} {}\n", version(), model, quote(device), options.streams);
  for (const auto& [name, value] : settings.build_only) text += fmt::format("{}={}\n", name, quote(value));
  // A host may add to the shapes that its user gave.
  for (const auto& [name, range] : options.shapes) {
    text +=
        fmt::format("{} {} {} {}\n", quote(name), shape_text(range.min), shape_text(range.opt), shape_text(range.max));
  }
  return digest(text + stamp_of(options.calibration.path) + join(settings.plugin_files, "\n", stamp_of));
}

}  // namespace

std::string digest_of(const onnx::Model& model) {
  return digest(onnx::write_model(
      model, [](const Tensor& tensor) { return onnx::ExternalData{digest(Bytes::of(tensor).text())}; }));
}

Engine build_or_reuse(const std::function<Network()>& make, const std::function<std::string()>& identify,
                      const Settings& settings) {
  if (settings.engine_cache.empty()) return build(make(), settings.build);
  const Logger& log = settings.build.logger;
  const std::string path = fmt::format("{}/{}.ingot", settings.engine_cache, key_of(identify(), settings));
  std::error_code ignored;
  if (fs::exists(path, ignored)) {
    try {
      Engine engine = Engine::load(path, settings.for_load(settings.build.device));
      log(Severity::info, "using the cached engine " + quote(path));
      return engine;
    } catch (const Error& error) {
      log(Severity::warning, fmt::format("building again, since the cached engine does not load: {}", error.what()));
    }
  }
  Engine engine = build(make(), settings.build);
  try {
    fs::create_directories(settings.engine_cache, ignored);
    engine.save(path);
  } catch (const Error& error) {
    log(Severity::warning, fmt::format("the engine is not cached: {}", error.what()));
  }
  return engine;
}

}  // namespace ingot::integration
