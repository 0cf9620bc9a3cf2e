#include "plugin/matching.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "plugin/attributes.h"

namespace ingot {
namespace {

/// The first IR version in which functions have default attributes and overloads.
constexpr int64_t ir_version_for_functions = 10;

/// If the text is not a number, gives 0, which is no plugin's version.
int64_t version_in(std::string_view text) {
  int64_t version = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), version);
  return parsed.ptr == text.data() + text.size() ? version : 0;
}

class PluginWriter {
 public:
  PluginWriter(onnx::Model& model, std::span<const Plugin> plugins) : model_(model), plugins_(plugins) {}

  void run() {
    write_into(model_.graph.nodes);
    for (onnx::Function& function : model_.functions) write_into(function.nodes);
    for (onnx::Function& function : functions_) {
      std::erase_if(model_.functions, [&](const onnx::Function& other) {
        return other.domain == function.domain && other.name == function.name && other.overload == function.overload;
      });
      model_.opsets.insert(function.opsets.begin(), function.opsets.end());
      model_.functions.push_back(std::move(function));
      model_.ir_version = std::max(model_.ir_version, ir_version_for_functions);
    }
  }

 private:
  void write_into(std::vector<onnx::Node>& nodes) {
    for (onnx::Node& node : nodes) {
      for (auto& [name, attribute] : node.attributes) {
        auto* subgraph = std::get_if<std::shared_ptr<const onnx::Graph>>(&attribute);
        if (subgraph == nullptr) continue;
        auto copy = std::make_shared<onnx::Graph>(**subgraph);
        write_into(copy->nodes);
        *subgraph = std::move(copy);
      }
      const auto plugin = find_plugin(plugins_, model_, node);
      if (plugin == nullptr) continue;
      for (const op::Plugin::Attribute& preset : plugin->defaults)
        node.attributes.emplace(preset.name, to_onnx(preset));
      if (plugin->function) add_function(*plugin, node);
    }
  }

  void add_function(const PluginDefinition& plugin, onnx::Node& call) {
    // A function has no version, so one that differs from its domain's becomes an overload.
    const bool states_version = call.attributes.erase(version_attribute) > 0 || !call.overload.empty();
    call.overload = states_version ? std::to_string(plugin.version) : "";
    if (!written_.emplace(&plugin, call.overload).second) return;
    onnx::Function function = *plugin.function;
    function.overload = call.overload;
    write_into(function.nodes);
    functions_.push_back(std::move(function));
  }

  onnx::Model& model_;
  std::span<const Plugin> plugins_;
  std::set<std::pair<const PluginDefinition*, std::string>> written_;
  std::vector<onnx::Function> functions_;
};

}  // namespace

std::optional<int64_t> wanted_version(const onnx::Model& model, const onnx::Node& node) {
  if (const auto stated = node.attributes.find(version_attribute); stated != node.attributes.end()) {
    if (const auto* number = std::get_if<int64_t>(&stated->second)) return *number;
    const auto* text = std::get_if<std::string>(&stated->second);
    return text != nullptr ? version_in(*text) : 0;
  }
  if (const int64_t version = version_in(node.overload)) return version;
  const auto imported = model.opsets.find(node.domain);
  if (node.domain.empty() || imported == model.opsets.end()) return std::nullopt;
  return imported->second;
}

std::shared_ptr<const PluginDefinition> find_plugin(std::span<const Plugin> plugins, const onnx::Model& model,
                                                    const onnx::Node& node) {
  return plugins.empty() ? nullptr : find_plugin(plugins, node.domain, node.op_type, wanted_version(model, node));
}

std::vector<Plugin> pick_plugins(std::span<const PluginName> names, std::span<const Plugin> given) {
  std::vector<Plugin> picked;
  std::set<std::string> absent;
  for (const auto& [domain, name, version] : names) {
    const auto found = find_plugin(given, domain, name, version);
    if (found != nullptr && !found->function) {
      picked.push_back(*std::ranges::find(given, found, PluginDefinition::of));
      continue;
    }
    const auto other = find_plugin(given, domain, name, {});
    const std::string instead = found   ? ", not an ONNX function"
                                : other ? fmt::format(", not version {}", other->version)
                                        : "";
    absent.insert(plugin_label(domain, name, version) + instead);
  }
  if (absent.empty()) return picked;
  fail(Code::plugin, Remedy{"give each with --plugin, or in LoadOptions::plugins"}, "the engine needs {}",
       join(absent, " and "));
}

onnx::Model with_plugins_written_in(onnx::Model model, std::span<const Plugin> plugins) {
  if (!plugins.empty()) PluginWriter(model, plugins).run();
  return model;
}

}  // namespace ingot
