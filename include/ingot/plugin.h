#pragma once

#include <ingot/export.h>
#include <ingot/plugin_abi.h>

#include <memory>
#include <string>
#include <vector>

namespace ingot {

struct PluginDefinition;

namespace plugin {
/// Defined in <ingot/plugin_class.h>.
template <typename Class>
IngotPlugin describe(const Class& object);
}  // namespace plugin

/// An operator of the caller's own. Copies share it, and networks and engines keep it for as long as they need it.
/// The library that holds its code stays loaded until the process ends.
class Plugin {
 public:
  /// Copies an object of a plugin class; see <ingot/plugin_class.h>.
  template <typename Class, typename = decltype(&Class::outputs), typename = decltype(Class::version)>
  Plugin(const Class& object) : Plugin(plugin::describe(object)) {}
  /// Copies the description with its names and defaults, and owns `self` from here on, even if it throws.
  INGOT_API explicit Plugin(const IngotPlugin& description);
  Plugin(const Plugin&) = default;
  Plugin& operator=(const Plugin&) = default;

  /// The plugins in a shared library, or the functions in an ONNX file.
  INGOT_API static std::vector<Plugin> load(const std::string& path);

  INGOT_API const std::string& domain() const noexcept;
  INGOT_API const std::string& name() const noexcept;
  INGOT_API int version() const noexcept;

 private:
  friend struct PluginDefinition;
  explicit Plugin(std::shared_ptr<const PluginDefinition> definition) : definition_(std::move(definition)) {}

  std::shared_ptr<const PluginDefinition> definition_;
};

}  // namespace ingot
