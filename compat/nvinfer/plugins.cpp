#include "compat/nvinfer/plugins.h"

#include <mutex>

#include "compat/nvinfer/log.h"

namespace ingot::compat {
namespace {

class Registry final : public nv::IPluginRegistry {
 public:
  /// Never destroyed, since other threads may build while the process exits.
  static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  PluginLibraryHandle loadLibrary(const char* path) noexcept override {
    return Log::latest().create([&] {
      if (path == nullptr) refuse("the plugin library's path is null", "give its path");
      std::vector<Plugin> plugins = Plugin::load(path);
      const std::lock_guard lock(mutex_);
      return &(libraries_[path] = std::move(plugins));
    });
  }

  void deregisterLibrary(PluginLibraryHandle handle) noexcept override {
    const std::lock_guard lock(mutex_);
    std::erase_if(libraries_, [&](const auto& library) { return &library.second == handle; });
  }

  std::vector<Plugin> plugins() {
    const std::lock_guard lock(mutex_);
    std::vector<Plugin> all;
    for (const auto& [path, plugins] : libraries_) all.insert(all.end(), plugins.begin(), plugins.end());
    return all;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<Plugin>> libraries_;
};

}  // namespace

std::vector<Plugin> registered_plugins() {
  return Registry::instance().plugins();
}

}  // namespace ingot::compat

nvinfer1::IPluginRegistry* getPluginRegistry() noexcept {
  return &ingot::compat::Registry::instance();
}
