#pragma once

#include <ingot/plugin.h>

#include <functional>
#include <span>

#include "graph/graph.h"
#include "network/model.h"

namespace ingot {

/// What a `Plugin` stands for: code behind the C interface, or an ONNX function.
struct PluginDefinition {
  std::string domain;
  std::string name;
  int version = 1;
  std::vector<op::Plugin::Attribute> defaults = {};
  /// Only its flags, `self` and functions may be used: its other pointers belonged to the caller.
  IngotPlugin code = {};
  std::shared_ptr<void> self_owner = {};
  std::optional<onnx::Function> function = {};
  /// Whether it runs inside the caller's own capture although it is not declared capturable, as TensorRT's plugins do.
  bool caller_may_capture = false;

  /// Where a worker finds it. This and the next are set only if it was loaded from a library.
  std::function<std::string()> library = {};
  /// Runs the shape function in a worker process first, and throws if the worker crashes.
  std::function<void(const op::Plugin&, std::span<const Type>)> try_in_worker = {};

  static const std::shared_ptr<const PluginDefinition>& of(const Plugin& plugin) { return plugin.definition_; }
  static Plugin to_handle(PluginDefinition definition);
};

/// How an engine refers to a plugin's code.
struct PluginName {
  std::string domain;
  std::string name;
  int64_t version = 1;

  bool operator==(const PluginName&) const = default;
};

/// Takes over `description.self` even if it throws, and keeps the code's library loaded.
PluginDefinition define_plugin(const IngotPlugin& description);
PluginDefinition define_plugin(onnx::Function function, int version);

/// `plugin "example.Scale" (version 1)`.
std::string plugin_label(std::string_view domain, std::string_view name, int64_t version);
std::string plugin_label(const op::Plugin& node);
std::string plugin_label(const PluginDefinition& definition);

/// The first that matches, or null. With no version, any does.
std::shared_ptr<const PluginDefinition> find_plugin(std::span<const Plugin> plugins, std::string_view domain,
                                                    std::string_view name, std::optional<int64_t> version);

}  // namespace ingot
