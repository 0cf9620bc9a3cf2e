#pragma once

#include <ingot/plugin.h>

#include "base/reporter.h"
#include "tune/supervisor.h"

// Each part of a library's code that a build will run is first run in a worker, where a fault harms no one.

namespace ingot {

/// Loads a library in a worker, and then here. Its plugins' shape functions are tried in a worker too.
std::vector<Plugin> load_tried_plugins(const std::string& path, const WorkerSetup& worker = {});

/// Gives the plan's plugin steps their tactics, and runs those from libraries once, between guard bytes.
/// Throws, naming the plugin, if one crashes, hangs or writes where it should not.
void try_plugin_steps(Plan& plan, Device device, const Reporter& reporter, const WorkerSetup& worker = {});

}  // namespace ingot
