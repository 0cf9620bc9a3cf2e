#include "import/plugins.h"

#include <algorithm>

#include "base/text.h"
#include "plugin/attributes.h"
#include "plugin/instance.h"
#include "plugin/matching.h"

namespace ingot::frontend {
namespace {

std::vector<op::Plugin::Attribute> plugin_attributes(const Scope& scope, const onnx::Node& node,
                                                     const PluginDefinition& definition) {
  std::vector<op::Plugin::Attribute> attributes;
  for (const auto& [name, unresolved] : node.attributes) {
    const onnx::Attribute* value = scope.find_attribute(node, name);
    if (value == nullptr || name == version_attribute || name == "plugin_namespace") continue;
    attributes.push_back(to_plugin_attribute(name, *value));
  }
  for (const op::Plugin::Attribute& preset : definition.defaults) {
    if (std::ranges::count(attributes, preset.name, &op::Plugin::Attribute::name) == 0) attributes.push_back(preset);
  }
  return attributes;
}

PluginShapes plugin_shapes(const op::Plugin& plugin, const onnx::Node& node, const Values& inputs) {
  std::vector<Type> types;
  std::vector<std::string> shown;
  for (const Value input : inputs) {
    shown.push_back(fmt::format("{} is {}", quote(node.inputs[types.size()]), to_string(input.type())));
    types.push_back(input.type());
  }
  try {
    if (plugin.definition->try_in_worker) plugin.definition->try_in_worker(plugin, types);
    return PluginInstance(plugin).infer_outputs(types);
  } catch (const Error& error) {
    if (error.code() != Code::plugin || shown.empty()) throw;
    throw Error(Code::plugin, fmt::format("{} ({})", error.cause(), join(shown, ", ")), error.place(), error.remedy());
  }
}

}  // namespace

Items import_plugin(const Scope& scope, const onnx::Node& node, const Items& inputs,
                    const std::shared_ptr<const PluginDefinition>& definition) {
  size_t count = inputs.size();
  while (count > 0 && !inputs[count - 1].is_present()) --count;
  Values values;
  for (const Item& input : std::span(inputs).first(count)) {
    if (!input.tensor) {
      fail(Code::unsupported, Remedy{"pass a tensor, which may be empty"},
           "input {} of {} is a sequence, or is left out before another", values.size(), plugin_label(*definition));
    }
    values.push_back(input.tensor.value());
  }

  op::Plugin plugin = {definition->domain, definition->name, definition->version,
                       plugin_attributes(scope, node, *definition), definition};
  PluginShapes shapes = plugin_shapes(plugin, node, values);
  Emitter& emitter = scope.emitter();
  for (Check& check : shapes.checks) emitter.builder().require(check.condition, check.message, check.shown);
  Items outputs;
  for (const Value output : emitter.builder().plugin(std::move(plugin), values, std::move(shapes.outputs))) {
    outputs.emplace_back(emitter.wrap(output));
  }
  return outputs;
}

}  // namespace ingot::frontend
