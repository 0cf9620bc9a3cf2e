// Plugins written in Python, over the C interface. ingot/_plugin.py is the other half.

#include <ingot/plugin_abi.h>

#include <cstdio>
#include <span>

#include "values.h"

namespace ingot::python {
namespace {

/// Python may keep this object after the call has returned.
struct ShapeCall {
  IngotShapeCall* call = nullptr;

  template <typename Member, typename... Args>
  auto invoke(Member member, Args... arguments) const {
    if (call == nullptr) throw nb::value_error("a size is valid only within the call of outputs that received it");
    return (call->*member)(call, arguments...);
  }
};

struct Instance {
  Function infer;
  Function run;
};

nb::tuple operand_of(const IngotTensor& tensor, int gpu) {
  return memory_of({tensor.data, static_cast<DataType>(tensor.type), Shape(tensor.shape, tensor.shape + tensor.rank),
                    gpu < 0 ? Device::cpu() : Device::cuda(gpu)});
}

template <typename Work>
int32_t in_python(IngotMessage* error, const Work& work) noexcept {
  try {
    const GilAcquire scope;
    work();
    return 0;
  } catch (const std::exception& exception) {
    std::snprintf(error->text, sizeof(error->text), "%s", exception.what());
    return 1;
  }
}

int32_t create(void* self, const IngotAttribute* attributes, int32_t count, void** instance, IngotMessage* error) {
  return in_python(error, [&] {
    nb::list given;
    for (const IngotAttribute& attribute : std::span(attributes, count)) {
      given.append(nb::make_tuple(readable(attribute.name), attribute.kind, operand_of(attribute.value, -1)));
    }
    const nb::object functions = (*static_cast<Function*>(self))(given);
    *instance = new Instance{Function(functions[0]), Function(functions[1])};
  });
}

int32_t infer_outputs(void* instance, IngotShapeCall* call, IngotMessage* error) {
  return in_python(error, [&] {
    nb::list inputs;
    for (const IngotType& input : std::span(call->inputs, call->input_count)) {
      inputs.append(nb::make_tuple(input.type, std::vector(input.shape, input.shape + input.rank)));
    }
    const nb::object lent = nb::cast(ShapeCall{call});
    const auto revoke = [](ShapeCall* held) { held->call = nullptr; };
    const std::unique_ptr<ShapeCall, decltype(revoke)> loan(nb::inst_ptr<ShapeCall>(lent), revoke);
    static_cast<Instance*>(instance)->infer(lent, inputs);
  });
}

int32_t run(void* instance, const IngotCall* call, IngotMessage* error) {
  return in_python(error, [&] {
    const auto memories = [&](const IngotTensor* tensors, int32_t count) {
      nb::list list;
      for (const IngotTensor& tensor : std::span(tensors, count)) list.append(operand_of(tensor, call->device));
      return list;
    };
    const auto stream = call->device < 0 ? std::nullopt : std::optional(reinterpret_cast<uintptr_t>(call->stream));
    static_cast<Instance*>(instance)->run(memories(call->inputs, call->input_count),
                                          memories(call->outputs, call->output_count), stream);
  });
}

void construct(Plugin* plugin, const std::string& domain, const std::string& name, int version,
               const std::vector<PlainAttribute>& given, bool has_cpu, bool has_cuda, nb::handle instantiate) {
  std::vector<IngotAttribute> defaults;
  for (const auto& [attribute, kind, memory] : given) {
    const auto& [address, type, shape, gpu] = memory;
    if (gpu >= 0) throw Error(Error::Code::invalid_argument, "it is on a GPU", "attribute \"" + attribute + "\"");
    const IngotTensor value = {reinterpret_cast<void*>(address), type, static_cast<int32_t>(shape.size()),
                               shape.data()};
    defaults.push_back({attribute.c_str(), kind, value});
  }
  new (plugin) Plugin(IngotPlugin{.abi_version = INGOT_PLUGIN_ABI_VERSION,
                                  .domain = domain.c_str(),
                                  .name = name.c_str(),
                                  .version = version,
                                  .default_count = static_cast<int32_t>(defaults.size()),
                                  .defaults = defaults.data(),
                                  .self = new Function(instantiate),
                                  .release = [](void* self) { delete static_cast<Function*>(self); },
                                  .create = create,
                                  .destroy = [](void* instance) { delete static_cast<Instance*>(instance); },
                                  .infer_outputs = infer_outputs,
                                  .run_cpu = has_cpu ? run : nullptr,
                                  .run_cuda = has_cuda ? run : nullptr});
}

}  // namespace

void bind_plugin(nb::module_& module) {
  nb::class_<ShapeCall>(module, "ShapeCall")
      .def("constant", [](ShapeCall& sizes, int64_t value) { return sizes.invoke(&IngotShapeCall::constant, value); })
      .def("combine", [](ShapeCall& sizes, int32_t operation, IngotSize a,
                         IngotSize b) { return sizes.invoke(&IngotShapeCall::combine, operation, a, b); })
      .def("value",
           [](ShapeCall& sizes, IngotSize size) {
             int64_t value = 0;
             return sizes.invoke(&IngotShapeCall::is_constant, size, &value) ? std::optional(value) : std::nullopt;
           })
      .def("require_at_most",
           [](ShapeCall& sizes, IngotSize a, IngotSize b, const char* message) {
             sizes.invoke(&IngotShapeCall::require_at_most, a, b, message);
           })
      .def("add_output", [](ShapeCall& sizes, int32_t type, const std::vector<IngotSize>& shape) {
        const IngotType output = {type, static_cast<int32_t>(shape.size()), shape.data()};
        sizes.invoke(&IngotShapeCall::add_output, &output);
      });

  nb::class_<Plugin>(module, "Plugin").def("__init__", construct).def_static("load", [](const nb::bytes& path) {
    return without_gil([text = path_of(path)] { return Plugin::load(text); });
  });
}

}  // namespace ingot::python
