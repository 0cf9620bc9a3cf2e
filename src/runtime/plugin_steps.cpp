#include "runtime/plugin_steps.h"

#include "base/error.h"
#include "base/text.h"
#include "plugin/instance.h"
#include "plugin/matching.h"

namespace ingot {
namespace {

constexpr const char* host_tactic = "plugin/host";

void collect_plugin_steps(Program& program, std::vector<PluginStep>& steps) {
  for (Step& step : program.steps) {
    if (auto* branch = std::get_if<Branch>(&step.work)) {
      collect_plugin_steps(*branch->then_program, steps);
      collect_plugin_steps(*branch->else_program, steps);
    }
    if (auto* repeat = std::get_if<Repeat>(&step.work)) collect_plugin_steps(*repeat->body, steps);
    if (std::holds_alternative<op::Plugin>(step.work)) steps.push_back({step, program});
  }
}

/// A plugin that has changed under its old version would write beyond the buffers that were planned for it.
void refuse_changed_plugin(const Step& step, const Sizes& typical) {
  const auto& node = std::get<op::Plugin>(step.work);
  const auto types_text = [&](const std::vector<Type>& types) {
    return join(types, ", ",
                [&](const Type& type) { return to_string(Type{type.element, with_sizes(type.shape, typical)}); });
  };
  const std::string given = types_text(PluginInstance(node).infer_outputs(types_of(step.inputs)).outputs);
  const std::string planned = types_text(types_of(step.outputs));
  if (given == planned) return;
  fail(Code::plugin, Remedy{"build the engine again"}, "{} now gives {}, but the engine was built for {}",
       plugin_label(node), given, planned);
}

}  // namespace

std::vector<PluginStep> plugin_steps(Program& program) {
  std::vector<PluginStep> steps;
  collect_plugin_steps(program, steps);
  return steps;
}

Tactic plugin_tactic(const Step& step, Device::Kind device) {
  const PluginDefinition& definition = *std::get<op::Plugin>(step.work).definition;
  if (device == Device::Kind::cuda) return {definition.code.run_cuda != nullptr ? "plugin/cuda" : host_tactic};
  if (definition.code.run_cpu != nullptr) return {"plugin/cpu"};
  throw Error(Code::plugin, plugin_label(definition) + " has no CPU function", step.origin.text(),
              "use a GPU, or give it one");
}

bool is_staged_through_host(const Step& step) {
  return step.tactic.name == host_tactic;
}

void bind_plugins(Plan& plan, std::span<const Plugin> plugins) {
  const std::vector<PluginStep> steps = plugin_steps(plan.main);
  std::vector<PluginName> names;
  for (const PluginStep& each : steps) {
    const auto& node = std::get<op::Plugin>(each.step.work);
    names.push_back({node.domain, node.name, node.version});
  }
  const std::vector<Plugin> picked = pick_plugins(names, plugins);
  for (auto plugin = picked.begin(); const PluginStep& each : steps) {
    std::get<op::Plugin>(each.step.work).definition = PluginDefinition::of(*plugin++);
    each.step.tactic = plugin_tactic(each.step, plan.target.kind);
    at_place(each.step.origin.text(), [&] { refuse_changed_plugin(each.step, plan.options.typical_sizes); });
  }
}

std::vector<Type> types_of(std::span<const View> views) {
  std::vector<Type> types;
  for (const View& view : views) types.push_back({view.element, view.shape});
  return types;
}

}  // namespace ingot
