#pragma once

#include "plugin/definition.h"

// Which plugin an ONNX node asks for.

namespace ingot {

/// TensorRT's way for a node to state a version, which takes the place of its domain's.
constexpr const char* version_attribute = "plugin_version";

/// Nothing if neither the node nor the model states one.
std::optional<int64_t> wanted_version(const onnx::Model& model, const onnx::Node& node);

/// Null if none matches.
std::shared_ptr<const PluginDefinition> find_plugin(std::span<const Plugin> plugins, const onnx::Model& model,
                                                    const onnx::Node& node);

/// Those of `given` that an engine names, in its order. Throws one error for all that are absent.
std::vector<Plugin> pick_plugins(std::span<const PluginName> names, std::span<const Plugin> given);

/// The model with all that its plugins would add at import: their default attributes, and those that are functions.
onnx::Model with_plugins_written_in(onnx::Model model, std::span<const Plugin> plugins);

}  // namespace ingot
