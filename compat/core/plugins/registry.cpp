#include "compat/core/plugins/registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "base/io/bytes.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "plugin/library.h"

namespace ingot::compat {
namespace {

nv::IPluginCreator* as_v2(nv::IPluginCreatorInterface* creator) {
  const bool is_v2 = creator != nullptr && or_empty(creator->getInterfaceInfo().kind) == "PLUGIN CREATOR_V1";
  return is_v2 ? static_cast<nv::IPluginCreator*>(creator) : nullptr;
}

/// Calls `work` with the creator as its own class.
auto with_class(nv::IPluginCreatorInterface& creator, const auto& work) {
  return as_v2(&creator) != nullptr ? work(*as_v2(&creator)) : work(static_cast<nv::IPluginCreatorV3One&>(creator));
}

/// A node's attributes, as the fields that a creator lists.
class NodeFields {
 public:
  NodeFields(const onnx::Node& node, const nv::PluginFieldCollection* listed) {
    if (listed == nullptr) return;
    for (const nv::PluginField& field : std::span(listed->fields, std::max(listed->nbFields, 0))) {
      const auto found = node.attributes.find(or_empty(field.name));
      if (found != node.attributes.end()) add(field, found->second);
    }
  }

  nv::PluginFieldCollection collection() const { return {static_cast<int32_t>(fields_.size()), fields_.data()}; }

 private:
  template <typename Element>
  void keep(const char* name, nv::PluginFieldType type, const auto& values) {
    const auto held = std::make_shared<std::vector<Element>>(values.begin(), values.end());
    fields_.emplace_back(name, held->data(), type, static_cast<int32_t>(held->size()));
    storage_.push_back(held);
  }

  void add(const nv::PluginField& field, const onnx::Attribute& value) {
    using enum nv::PluginFieldType;
    const auto numbers = [&](const auto& list, nv::PluginFieldType own) {
      const nv::PluginFieldType type = field.type == kUNKNOWN ? own : field.type;
      if (type == kFLOAT64) return keep<double>(field.name, type, list);
      if (type == kFLOAT32 || own == kFLOAT32) return keep<float>(field.name, kFLOAT32, list);
      type == kINT64 ? keep<int64_t>(field.name, type, list) : keep<int32_t>(field.name, kINT32, list);
    };
    const auto tensor = [&](const Tensor& given) {
      const auto count = static_cast<size_t>(given.element_count());
      if (given.type() == DataType::float32) return numbers(std::span(given.data<float>(), count), kFLOAT32);
      if (given.type() == DataType::int32) return numbers(std::span(given.data<int32_t>(), count), kINT32);
      if (given.type() == DataType::int64) return numbers(std::span(given.data<int64_t>(), count), kINT32);
      const bool is_half = given.type() == DataType::float16;
      fields_.emplace_back(field.name, given.raw_data(), is_half ? kFLOAT16 : kUNKNOWN,
                           static_cast<int32_t>(is_half ? count : given.byte_count()));
    };
    std::visit(
        Overloaded{[&](int64_t one) { numbers(Shape{one}, kINT32); }, [&](const Shape& list) { numbers(list, kINT32); },
                   [&](float one) { numbers(std::vector{one}, kFLOAT32); },
                   [&](const std::vector<float>& list) { numbers(list, kFLOAT32); },
                   [&](const std::string& text) {
                     fields_.emplace_back(field.name, text.c_str(), kCHAR, static_cast<int32_t>(text.size()));
                   },
                   tensor,
                   [&](const auto&) { fail(Code::plugin, "the attribute {} cannot be a field", quoted(field.name)); }},
        value);
  }

  std::vector<nv::PluginField> fields_;
  std::vector<std::shared_ptr<void>> storage_;
};

std::string text_attribute(const onnx::Node& node, const char* name, const char* preset) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return preset;
  if (const auto* number = std::get_if<int64_t>(&found->second)) return std::to_string(*number);
  const auto* text = std::get_if<std::string>(&found->second);
  return text != nullptr ? *text : preset;
}

template <typename Creator>
Creator* const* lent_list(std::vector<Creator*> creators, int32_t* count) {
  static thread_local std::vector<Creator*> list;
  list = std::move(creators);
  if (count != nullptr) *count = static_cast<int32_t>(list.size());
  return list.data();
}

}  // namespace

Registry& Registry::instance() {
  static auto* const registry = new Registry;
  return *registry;
}

Registry::Registry() {
  for (auto& creator : built_in_creators()) built_in_[{creator->getPluginName()}] = std::move(creator);
}

nv::IPluginCreatorInterface* Registry::registered(const PluginId& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = creators_.find(id);
  return found == creators_.end() ? nullptr : found->second.get();
}

bool Registry::registerCreator(nv::IPluginCreatorInterface& creator, const char* space) noexcept {
  return Log::latest().attempt(false, [&] {
    const PluginId id = with_class(creator, [&](auto& own) {
      return PluginId{or_empty(own.getPluginName()), or_empty(own.getPluginVersion()), or_empty(space)};
    });
    const std::lock_guard lock(mutex_);
    // No error: REGISTER_TENSORRT_PLUGIN in a header registers once for each file that includes it.
    if (registered(id) != nullptr) return false;
    if (as_v2(&creator) != nullptr) as_v2(&creator)->setPluginNamespace(space != nullptr ? space : "");
    creators_[id] = &creator;
    return true;
  });
}

bool Registry::deregisterCreator(const nv::IPluginCreatorInterface& creator) noexcept {
  const std::lock_guard lock(mutex_);
  return std::erase_if(creators_, [&](const auto& entry) { return entry.second.get() == &creator; }) > 0;
}

nv::IPluginCreatorInterface* Registry::getCreator(const char* name, const char* version, const char* space) noexcept {
  return Log::latest().create([&]() -> nv::IPluginCreatorInterface* {
    const PluginId id = {or_empty(name), or_empty(version), or_empty(space)};
    if (nv::IPluginCreatorInterface* found = registered(id)) return found;
    return built_in_.contains(id) ? built_in_.at(id).get() : nullptr;
  });
}

nv::IPluginCreator* Registry::getPluginCreator(const char* name, const char* version, const char* space) noexcept {
  return as_v2(getCreator(name, version, space));
}

std::vector<nv::IPluginCreatorInterface*> Registry::all_creators() const {
  const std::lock_guard lock(mutex_);
  std::vector<nv::IPluginCreatorInterface*> all;
  for (const auto& [id, creator] : creators_) all.push_back(creator.get());
  for (const auto& [id, creator] : built_in_) all.push_back(registered(id) == nullptr ? creator.get() : nullptr);
  std::erase(all, nullptr);
  return all;
}

nv::IPluginCreatorInterface* const* Registry::getAllCreators(int32_t* count) const noexcept {
  return Log::latest().create([&] { return lent_list(all_creators(), count); });
}

nv::IPluginCreator* const* Registry::getPluginCreatorList(int32_t* count) const noexcept {
  return Log::latest().create([&] {
    std::vector<nv::IPluginCreator*> all;
    std::ranges::transform(all_creators(), std::back_inserter(all), as_v2);
    std::erase(all, nullptr);
    return lent_list(std::move(all), count);
  });
}

/// From release 8.6 on, a library may list its creators instead of registering them.
void Registry::register_exported(void* library) {
  static struct : nv::ILoggerFinder {
    nv::ILogger* findLogger() override { return ::getLogger(); }
  } finder;
  if (void* set = dlsym(library, "setLoggerFinder")) reinterpret_cast<void (*)(nv::ILoggerFinder*)>(set)(&finder);
  const auto register_all = [&]<typename Creator>(const char* entry, Creator* /*kind*/) {
    void* list = dlsym(library, entry);
    int32_t count = 0;
    Creator* const* creators = list == nullptr ? nullptr : reinterpret_cast<Creator* const* (*)(int32_t&)>(list)(count);
    for (Creator* creator : std::span(creators, creators == nullptr ? 0 : count)) {
      registerCreator(*creator, with_class(*creator, [](auto& own) { return own.getPluginNamespace(); }));
    }
  };
  register_all("getCreators", static_cast<nv::IPluginCreatorInterface*>(nullptr));
  register_all("getPluginCreators", static_cast<nv::IPluginCreator*>(nullptr));
}

nv::IPluginRegistry::PluginLibraryHandle Registry::load(const std::string& given) {
  const std::string path = std::filesystem::absolute(given);
  const std::lock_guard lock(mutex_);
  if (const auto known = libraries_.find(path); known != libraries_.end()) return &known->second;
  if (!has_symbol(path, "ingot_nvinfer_headers")) return &(libraries_[path] = {Plugin::load(given)});

  const std::vector<nv::IPluginCreatorInterface*> before = all_creators();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) throw Error(Code::plugin, dlerror(), "file " + quote(given), "check what it links");
  register_exported(library);
  Library& loaded = libraries_[path];
  for (const nv::IPluginCreatorInterface* creator : all_creators()) {
    if (std::ranges::count(before, creator) == 0) loaded.creators.push_back(creator);
  }
  return &loaded;
}

nv::IPluginRegistry::PluginLibraryHandle Registry::loadLibrary(const char* path) noexcept {
  return Log::latest().create([&] {
    if (path == nullptr) refuse("the plugin library's path is null", "give its path");
    return load(path);
  });
}

void Registry::deregisterLibrary(PluginLibraryHandle handle) noexcept {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(libraries_, [&](const auto& library) { return &library.second == handle; });
  if (found == libraries_.end()) return;
  for (const nv::IPluginCreatorInterface* creator : found->second.creators) deregisterCreator(*creator);
  libraries_.erase(found);
}

std::vector<Plugin> Registry::native_plugins() const {
  const std::lock_guard lock(mutex_);
  std::vector<Plugin> all;
  for (const auto& [path, library] : libraries_) all.insert(all.end(), library.native.begin(), library.native.end());
  return all;
}

std::shared_ptr<PluginObject> Registry::create_for(const onnx::Node& node, const std::string& layer) const {
  const PluginId id = {node.op_type, text_attribute(node, "plugin_version", "1"),
                       text_attribute(node, "plugin_namespace", "")};
  nv::IPluginCreatorInterface* creator = registered(id);
  if (creator == nullptr) return nullptr;
  const NodeFields fields(node, with_class(*creator, [](auto& own) { return own.getFieldNames(); }));
  const nv::PluginFieldCollection all = fields.collection();
  auto plugin = as_v2(creator) != nullptr
                    ? PluginObject::adopt(as_v2(creator)->createPlugin(layer.c_str(), &all))
                    : PluginObject::adopt(static_cast<nv::IPluginCreatorV3One*>(creator)->createPlugin(
                          layer.c_str(), &all, nv::TensorRTPhase::kBUILD));
  plugin->id = id;
  return plugin;
}

std::shared_ptr<PluginObject> Registry::revive(const PluginNode& node) const {
  nv::IPluginCreatorInterface* creator = registered(node.id);
  if (creator == nullptr) {
    // Many plugins never set their namespace, so what they return cannot be trusted, and it is not recorded.
    const std::lock_guard lock(mutex_);
    int matches = 0;
    for (const auto& [id, other] : creators_) {
      if (!node.id.space.empty() || id.type != node.id.type || id.version != node.id.version || other.get() == nullptr)
        continue;
      creator = ++matches == 1 ? other.get() : nullptr;
    }
  }
  if (creator == nullptr || (as_v2(creator) == nullptr) != (node.kind == PluginKind::kV3)) {
    fail(Code::plugin, Remedy{"link or load its library before the engine; for `ingot exec`, with --staticPlugins"},
         "the registry has no one creator for plugin {} of version {}", quote(node.id.type), quote(node.id.version));
  }
  if (as_v2(creator) != nullptr) {
    return PluginObject::adopt(
        as_v2(creator)->deserializePlugin(node.layer.c_str(), node.state.data(), node.state.size()));
  }
  std::deque<std::string> storage;
  const std::vector<nv::PluginField> fields = unpack_fields(node.state, storage);
  const nv::PluginFieldCollection all = {static_cast<int32_t>(fields.size()), fields.data()};
  return PluginObject::adopt(static_cast<nv::IPluginCreatorV3One*>(creator)->createPlugin(node.layer.c_str(), &all,
                                                                                          nv::TensorRTPhase::kRUNTIME));
}

}  // namespace ingot::compat

nvinfer1::IPluginRegistry* getPluginRegistry() noexcept {
  return &ingot::compat::Registry::instance();
}

nvinfer1::ILogger* getLogger() noexcept {
  struct Silent : nvinfer1::ILogger {
    void log(Severity /*severity*/, const char* /*message*/) override {}
  };
  static auto* const silent = new (std::nothrow) Silent;
  nvinfer1::ILogger* latest = ingot::compat::Log::latest().logger();
  return latest != nullptr ? latest : silent;
}
