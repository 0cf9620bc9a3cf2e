#pragma once

// Makes a plugin from a C++ class. It is header-only: a library of plugins does not link Ingot.
//
//   struct Scale {
//     static constexpr const char* domain = "example";
//     static constexpr const char* name = "Scale";
//     static constexpr int version = 1;
//     static constexpr bool capturable = true;                   // Optional; see INGOT_PLUGIN_CAPTURABLE.
//
//     float factor = 1;
//     void attributes(Attributes& visit) { visit("factor", factor); }   // Optional.
//     Types outputs(const Types& inputs) const { return {inputs.at(0)}; }
//     size_t workspace(const Call& call) const;                  // Optional.
//     void cpu(const Call& call);                                // One of these, or both.
//     void cuda(const Call& call);
//   };
//   INGOT_EXPORT_PLUGINS(Scale)                                  // Only for a library.
//
// Each instance is a copy of the object that was given, with its attributes set from the node. Any member may throw.

#include <ingot/plugin.h>
#include <ingot/plugin_types.h>

#include <cstdio>
#include <exception>

namespace ingot::plugin {
namespace detail {

// Detected by name alone, so that a member with the wrong signature fails to compile instead of being ignored.
template <typename Class>
using AttributesOf = decltype(&Class::attributes);
template <typename Class>
using WorkspaceOf = decltype(&Class::workspace);
template <typename Class>
using CpuOf = decltype(&Class::cpu);
template <typename Class>
using CudaOf = decltype(&Class::cuda);
template <typename Class>
using CapturableOf = std::enable_if_t<Class::capturable>;

template <template <typename> class Member, typename Class, typename = void>
struct Has : std::false_type {};
template <template <typename> class Member, typename Class>
struct Has<Member, Class, std::void_t<Member<Class>>> : std::true_type {};

template <typename Work>
int32_t report_failure(IngotMessage* error, Work&& work) noexcept {
  try {
    work();
    return 0;
  } catch (const std::exception& exception) {
    std::snprintf(error->text, sizeof(error->text), "%s", exception.what());
  } catch (...) {
    std::snprintf(error->text, sizeof(error->text), "it threw something other than a std::exception");
  }
  return 1;
}

template <typename Class>
struct Adapter {
  Class prototype;
  Attributes defaults;

  explicit Adapter(const Class& object) : prototype(object) {}

  static Class& object(void* instance) { return *static_cast<Class*>(instance); }

  static void release(void* self) noexcept { delete static_cast<Adapter*>(self); }

  static int32_t create(void* self, const IngotAttribute* given, int32_t count, void** instance, IngotMessage* error) {
    return report_failure(error, [&] {
      auto copy = std::make_unique<Class>(static_cast<const Adapter*>(self)->prototype);
      Attributes attributes(given, count);
      if constexpr (Has<AttributesOf, Class>::value) copy->attributes(attributes);
      attributes.refuse_unvisited();
      *instance = copy.release();
    });
  }

  static void destroy(void* instance) noexcept {
    IngotMessage ignored;
    report_failure(&ignored, [&] { delete static_cast<Class*>(instance); });
  }

  static int32_t infer_outputs(void* instance, IngotShapeCall* call, IngotMessage* error) {
    return report_failure(error, [&] {
      Types inputs;
      for (int32_t input = 0; input < call->input_count; ++input) {
        const IngotType& given = call->inputs[input];
        inputs.push_back({static_cast<DataType>(given.type), {}});
        for (int32_t axis = 0; axis < given.rank; ++axis) inputs.back().shape.push_back({call, given.shape[axis]});
      }
      for (const Type& output : object(instance).outputs(inputs)) {
        std::vector<IngotSize> shape;
        for (const Size& size : output.shape) shape.push_back(size.handle_in(call));
        const IngotType type = {static_cast<int32_t>(output.type), static_cast<int32_t>(shape.size()), shape.data()};
        call->add_output(call, &type);
      }
    });
  }

  static int32_t workspace_bytes(void* instance, const IngotCall* call, size_t* bytes, IngotMessage* error) {
    return report_failure(error, [&] { *bytes = object(instance).workspace(Call(*call)); });
  }

  static int32_t run_cpu(void* instance, const IngotCall* call, IngotMessage* error) {
    return report_failure(error, [&] { object(instance).cpu(Call(*call)); });
  }

  static int32_t run_cuda(void* instance, const IngotCall* call, IngotMessage* error) {
    return report_failure(error, [&] { object(instance).cuda(Call(*call)); });
  }

  static IngotPlugin describe(const Class& object) {
    auto self = std::make_unique<Adapter>(object);
    if constexpr (Has<AttributesOf, Class>::value) self->prototype.attributes(self->defaults);
    const std::vector<IngotAttribute>& defaults = self->defaults.saved();

    IngotPlugin plugin = {};
    plugin.abi_version = INGOT_PLUGIN_ABI_VERSION;
    plugin.flags = Has<CapturableOf, Class>::value ? INGOT_PLUGIN_CAPTURABLE : 0;
    plugin.domain = Class::domain;
    plugin.name = Class::name;
    plugin.version = Class::version;
    plugin.default_count = static_cast<int32_t>(defaults.size());
    plugin.defaults = defaults.data();
    plugin.release = release;
    plugin.create = create;
    plugin.destroy = destroy;
    plugin.infer_outputs = infer_outputs;
    if constexpr (Has<WorkspaceOf, Class>::value) plugin.workspace_bytes = workspace_bytes;
    if constexpr (Has<CpuOf, Class>::value) plugin.run_cpu = run_cpu;
    if constexpr (Has<CudaOf, Class>::value) plugin.run_cuda = run_cuda;
    plugin.self = self.release();
    return plugin;
  }
};

/// Static, so that two libraries whose classes have the same names do not share the list.
template <typename... Classes>
static const IngotPlugin* exported(int32_t index, IngotMessage* error) noexcept {
  const IngotPlugin* found = nullptr;
  report_failure(error, [&] {
    static const IngotPlugin plugins[] = {describe(Classes())...};
    if (index >= 0 && index < static_cast<int32_t>(sizeof...(Classes))) found = &plugins[index];
  });
  return found;
}

}  // namespace detail

template <typename Class>
IngotPlugin describe(const Class& object) {
  static_assert(std::is_copy_constructible_v<Class>, "each context gets a copy of a plugin, so it must be copyable");
  static_assert(detail::Has<detail::CpuOf, Class>::value || detail::Has<detail::CudaOf, Class>::value,
                "a plugin needs a public member cpu(const Call&) or cuda(const Call&)");
  return detail::Adapter<Class>::describe(object);
}

}  // namespace ingot::plugin

/// Makes a shared library offer default-constructed objects of these classes. Once in a library, at global scope.
#define INGOT_EXPORT_PLUGINS(...)                                                  \
  extern "C" const IngotPlugin* ingot_plugin(int32_t index, IngotMessage* error) { \
    return ::ingot::plugin::detail::exported<__VA_ARGS__>(index, error);           \
  }
