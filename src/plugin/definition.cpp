#include "plugin/definition.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/text.h"
#include "plugin/attributes.h"

namespace ingot {
namespace {

/// Keeps the function's library loaded for the life of the process, even if the caller closes it. Unloading is never
/// safe, since another thread may still be returning from that code.
template <typename Function>
void pin_library_of(Function* function) {
  Dl_info where = {};
  if (function == nullptr || dladdr(reinterpret_cast<void*>(function), &where) == 0 || !where.dli_fname) return;
  // It fails for the program itself, which needs no pin.
  if (dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}

void pin_libraries(const IngotPlugin& code) {
  pin_library_of(code.release);
  pin_library_of(code.create);
  pin_library_of(code.destroy);
  pin_library_of(code.infer_outputs);
  pin_library_of(code.workspace_bytes);
  pin_library_of(code.run_cpu);
  pin_library_of(code.run_cuda);
}

std::string plain_domain(std::string domain) {
  return domain == "ai.onnx" ? "" : std::move(domain);
}

}  // namespace

Plugin PluginDefinition::to_handle(PluginDefinition definition) {
  return Plugin(std::make_shared<const PluginDefinition>(std::move(definition)));
}

PluginDefinition define_plugin(const IngotPlugin& description) {
  if (description.abi_version < 1 || description.abi_version > INGOT_PLUGIN_ABI_VERSION) {
    fail(Code::plugin, Remedy{"build the plugin with this release's headers, or use a later Ingot"},
         "the plugin has version {} of the interface, and this release has {}", description.abi_version,
         INGOT_PLUGIN_ABI_VERSION);
  }
  pin_libraries(description);
  PluginDefinition definition{.code = description};
  if (description.release != nullptr) definition.self_owner = {description.self, description.release};

  if (description.name == nullptr || *description.name == '\0') {
    fail(Code::plugin, Remedy{"give it one"}, "a plugin has no name");
  }
  definition.domain = plain_domain(description.domain != nullptr ? description.domain : "");
  definition.name = description.name;
  definition.version = description.version;
  const auto refuse = [&](std::string_view problem) {
    fail(Code::plugin, Remedy{"see docs/plugins.md"}, "{} {}", plugin_label(definition), problem);
  };
  if (description.version < 1) refuse("has a version below 1");
  if (description.infer_outputs == nullptr) refuse("has no shape function");
  if (description.run_cpu == nullptr && description.run_cuda == nullptr) refuse("has no CPU function or CUDA launch");
  for (int32_t at = 0; at < description.default_count; ++at) {
    const auto attribute = description.defaults != nullptr ? copy_attribute(description.defaults[at]) : std::nullopt;
    if (!attribute) refuse("has a default attribute that does not fit its kind");
    definition.defaults.push_back(*attribute);
  }
  return definition;
}

PluginDefinition define_plugin(onnx::Function function, int version) {
  function.domain = plain_domain(std::move(function.domain));
  if (function.name.empty() || version < 1) {
    fail(Code::invalid_argument, Remedy{"give it both"}, "{} needs a name, and a version of at least 1",
         plugin_label(function.domain, function.name, version));
  }
  return {.domain = function.domain, .name = function.name, .version = version, .function = std::move(function)};
}

std::string plugin_label(std::string_view domain, std::string_view name, int64_t version) {
  return fmt::format("plugin {} (version {})", quote(domain.empty() ? name : fmt::format("{}.{}", domain, name)),
                     version);
}

std::string plugin_label(const op::Plugin& node) {
  return plugin_label(node.domain, node.name, node.version);
}

std::string plugin_label(const PluginDefinition& definition) {
  return plugin_label(definition.domain, definition.name, definition.version);
}

std::shared_ptr<const PluginDefinition> find_plugin(std::span<const Plugin> plugins, std::string_view domain,
                                                    std::string_view name, std::optional<int64_t> version) {
  for (const Plugin& plugin : plugins) {
    const auto& found = PluginDefinition::of(plugin);
    if (found->name == name && found->domain == domain && (!version || found->version == *version)) return found;
  }
  return nullptr;
}

}  // namespace ingot
