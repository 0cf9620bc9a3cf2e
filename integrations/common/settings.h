#pragma once

#include <ingot/ingot.h>

namespace ingot::integration {

/// The options that a host passes on from its user, as names and texts.
struct Settings {
  /// Takes the build options, and "plugin", "threads" and "engine_cache". Semicolons separate the items of a list.
  Settings(const std::map<std::string, std::string>& texts, Logger logger);

  LoadOptions for_load(std::optional<Device> device) const;

  BuildOptions build;
  ContextOptions context;
  std::string engine_cache;  ///< A folder; empty for none.
  /// Those that only a build can honour, by their canonical names.
  std::map<std::string, std::string> build_only;
  std::vector<std::string> plugin_files;
};

}  // namespace ingot::integration
