#pragma once

#include <mutex>

#include "compat/core/plugins/plugin_table.h"

namespace ingot::compat {

/// The process's creators and plugin libraries. Thread-safe.
class Registry final : public nv::IPluginRegistry {
 public:
  /// Never destroyed, since other threads may build while the process exits.
  static Registry& instance();

  bool registerCreator(nv::IPluginCreatorInterface& creator, const char* space) noexcept override;
  bool deregisterCreator(const nv::IPluginCreatorInterface& creator) noexcept override;
  nv::IPluginCreatorInterface* getCreator(const char* name, const char* version, const char* space) noexcept override;
  nv::IPluginCreator* getPluginCreator(const char* name, const char* version, const char* space) noexcept override;
  nv::IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept override;
  nv::IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept override;
  PluginLibraryHandle loadLibrary(const char* path) noexcept override;
  void deregisterLibrary(PluginLibraryHandle handle) noexcept override;

  /// Like `loadLibrary`, but throws.
  PluginLibraryHandle load(const std::string& path);
  /// Those of the libraries of Ingot's own plugins.
  std::vector<Plugin> native_plugins() const;
  /// The plugin that the node names, with its attributes for fields. Null if the program has no such creator.
  std::shared_ptr<PluginObject> create_for(const onnx::Node& node, const std::string& layer) const;
  /// From the node's serialised state.
  std::shared_ptr<PluginObject> revive(const PluginNode& node) const;

 private:
  struct Library {
    std::vector<Plugin> native;
    std::vector<const nv::IPluginCreatorInterface*> creators;
  };

  Registry();
  std::vector<nv::IPluginCreatorInterface*> all_creators() const;
  nv::IPluginCreatorInterface* registered(const PluginId& id) const;
  void register_exported(void* library);

  mutable std::recursive_mutex mutex_;  // Loading a library registers its creators.
  std::map<PluginId, Borrowed<nv::IPluginCreatorInterface>> creators_;
  std::map<PluginId, std::unique_ptr<nv::IPluginCreator>> built_in_;
  std::map<std::string, Library> libraries_;
};

/// Creators for the plugins that Ingot has as operators.
std::vector<std::unique_ptr<nv::IPluginCreator>> built_in_creators();
/// The node that one of their plugins stands for; nothing for any other plugin.
std::optional<onnx::Node> built_in_node(const PluginObject& plugin);

}  // namespace ingot::compat
