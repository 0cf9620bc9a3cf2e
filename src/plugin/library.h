#pragma once

#include "plugin/definition.h"

namespace ingot {

/// Whether the file starts like a shared library. Throws if it cannot be read.
bool is_shared_library(const std::string& path);

/// Whether the library defines or needs a symbol of that name. It reads the file, and runs none of its code.
bool has_symbol(const std::string& path, const std::string& name);

/// Throws unless the library defines Ingot's entry point. It reads the file, and runs none of its code.
void refuse_foreign_library(const std::string& path);

/// Loads the library, and never unloads it.
std::vector<PluginDefinition> load_plugin_library(const std::string& path);

}  // namespace ingot
