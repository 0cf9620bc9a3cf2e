#pragma once

#include <ingot/plugin.h>

namespace ingot::compat {

/// Those of all libraries in the registry.
std::vector<Plugin> registered_plugins();

}  // namespace ingot::compat
