#pragma once

#include <ingot/plugin.h>

#include "plan/backend.h"

// The steps that a plugin runs. No back end sees them.

namespace ingot {

struct PluginStep {
  Step& step;
  const Program& program;
};

/// Those of nested programs included.
std::vector<PluginStep> plugin_steps(Program& program);

/// "plugin/cpu", "plugin/cuda", or "plugin/host" for a CPU function in a GPU's plan. Throws if none suits the device.
Tactic plugin_tactic(const Step& step, Device::Kind device);
bool is_staged_through_host(const Step& step);

/// Binds the plugin steps of a loaded plan to their code. Throws, naming each plugin that is absent.
void bind_plugins(Plan& plan, std::span<const Plugin> plugins);

/// What `DeviceHandle::load` is for other steps.
std::unique_ptr<Routine> load_plugin_step(const Step& step, const StepOptions& options, Device device);

/// Of the views.
std::vector<Type> types_of(std::span<const View> views);

}  // namespace ingot
