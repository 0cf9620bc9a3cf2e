#pragma once

#include "expr/sizes.h"
#include "plugin/definition.h"

namespace ingot {

/// What a plugin's shape function said.
struct PluginShapes {
  std::vector<Type> outputs;
  std::vector<Check> checks;
};

/// A plugin made for one node's attributes. One thread uses it at a time. Each failure is an error that names it.
class PluginInstance {
 public:
  explicit PluginInstance(const op::Plugin& node);
  PluginInstance(const PluginInstance&) = delete;
  PluginInstance& operator=(const PluginInstance&) = delete;
  ~PluginInstance();

  PluginShapes infer_outputs(std::span<const Type> inputs);
  size_t workspace_bytes(const IngotCall& call);
  /// The CPU function, unless the call names a GPU.
  void run(const IngotCall& call);

 private:
  template <typename Function, typename... Args>
  void invoke(std::string_view doing, Function* function, Args... arguments) const;

  std::shared_ptr<const PluginDefinition> definition_;
  void* instance_ = nullptr;
};

/// Runs a node's CPU function on host tensors, in an instance of its own.
std::vector<Tensor> evaluate_plugin(const Node& node, std::span<const Tensor> inputs, const Sizes& sizes);

}  // namespace ingot
