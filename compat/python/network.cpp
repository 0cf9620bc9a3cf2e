#include "compat/core/access.h"
#include "compat/python/binding.h"

namespace ingot::python {
namespace {

using Tensors = std::vector<nv::ITensor*>;
using nv::detail::LayerRecord;

LayerRecord& record_of(nv::ILayer& layer) {
  return *nv::detail::Access::record(layer);
}

/// A plugin that a creator made, of either kind.
struct CreatedPlugin {
  std::shared_ptr<nv::IPluginV2> v2;
  std::shared_ptr<nv::IPluginV3> v3;
};

/// A name, an address, a type and a length.
using PlainField = std::tuple<std::string, uintptr_t, nv::PluginFieldType, int32_t>;

auto with_class(nv::IPluginCreatorInterface& creator, const auto& work) {
  const bool is_v2 = std::string_view(creator.getInterfaceInfo().kind) == "PLUGIN CREATOR_V1";
  return is_v2 ? work(static_cast<nv::IPluginCreator&>(creator)) : work(static_cast<nv::IPluginCreatorV3One&>(creator));
}

nb::tuple describe_creator(nv::IPluginCreatorInterface& creator) {
  return with_class(creator, [](auto& own) {
    nb::list fields;
    const nv::PluginFieldCollection* all = own.getFieldNames();
    for (int32_t at = 0; all != nullptr && at < all->nbFields; ++at)
      fields.append(nb::make_tuple(all->fields[at].name, all->fields[at].type));
    return nb::tuple(nb::make_tuple(own.getPluginName(), own.getPluginVersion(), own.getPluginNamespace(), fields));
  });
}

std::optional<CreatedPlugin> create_plugin(nv::IPluginCreatorInterface& creator, const char* name,
                                           const std::vector<PlainField>& given) {
  std::vector<nv::PluginField> fields;
  for (const auto& [key, address, type, length] : given)
    fields.emplace_back(key.c_str(), at_address(address), type, length);
  const nv::PluginFieldCollection all = {static_cast<int32_t>(fields.size()), fields.data()};
  const CreatedPlugin made = with_class(creator, [&]<typename Creator>(Creator& own) {
    if constexpr (std::is_same_v<Creator, nv::IPluginCreator>) {
      return CreatedPlugin{{own.createPlugin(name, &all), [](nv::IPluginV2* plugin) {
                              if (plugin != nullptr) plugin->destroy();
                            }}};
    } else {
      return CreatedPlugin{{}, std::shared_ptr<nv::IPluginV3>(own.createPlugin(name, &all, nv::TensorRTPhase::kBUILD))};
    }
  });
  return made.v2 || made.v3 ? std::optional(made) : std::nullopt;
}

nv::ILayer* add_plugin(nv::INetworkDefinition& network, const Tensors& inputs, const Tensors& shapes,
                       const CreatedPlugin& plugin) {
  const auto count = static_cast<int32_t>(inputs.size());
  if (plugin.v2) return network.addPluginV2(inputs.data(), count, *plugin.v2);
  return network.addPluginV3(inputs.data(), count, shapes.data(), static_cast<int32_t>(shapes.size()), *plugin.v3);
}

void bind_layer(nb::module_& module) {
  module.def("record", record_of, borrowed);
  const nb::class_<nv::ILayer> opaque(module, "Layer");
  nb::class_<LayerRecord>(module, "LayerRecord")
      .INGOT_METHOD(LayerRecord, kind)
      .INGOT_METHOD(LayerRecord, has)
      .INGOT_METHOD(LayerRecord, inputCount)
      .INGOT_METHOD(LayerRecord, outputCount)
      .INGOT_METHOD(LayerRecord, input, borrowed)
      .INGOT_METHOD(LayerRecord, output, borrowed)
      .INGOT_METHOD(LayerRecord, boundaryOf, borrowed)
      .INGOT_METHOD(LayerRecord, setInput, nb::arg(), nb::arg().none())
      .def("set",
           [](LayerRecord& own, const char* key, int64_t integer, double real, nv::Dims64 dims, nv::Weights weights,
              const char* text) { return own.set(key, {integer, real, dims, weights, text}); })
      .def("get",
           [](const LayerRecord& own, const char* key) {
             const nv::detail::Setting setting = own.get(key);
             return nb::make_tuple(setting.integer, setting.real, setting.dims, setting.weights,
                                   readable(setting.text != nullptr ? setting.text : ""));
           })
      .def(
          "askType",
          [](LayerRecord& own, int32_t at, std::optional<nv::DataType> type) {
            own.askType(at, type ? &*type : nullptr);
          },
          nb::arg(), nb::arg().none())
      .def("askedType", [](const LayerRecord& own, int32_t at) {
        nv::DataType type = {};
        return own.askedType(at, &type) ? std::optional(type) : std::nullopt;
      });
  nb::class_<nv::detail::Scope>(module, "Scope")
      .INGOT_METHOD(nv::detail::Scope, setName)
      .INGOT_METHOD(nv::detail::Scope, getName)
      .INGOT_METHOD(nv::detail::Scope, addBoundary, nb::arg(), nb::arg().none(), nb::arg().none(), borrowed);
}

void bind_plugins(nb::module_& module) {
  const nb::class_<CreatedPlugin> opaque(module, "Plugin");
  nb::class_<nv::IPluginCreatorInterface>(module, "Creator")
      .def("describe", describe_creator)
      .def("create", create_plugin);
  module.def(
      "getCreator",
      [](const char* name, const char* version, const char* space) {
        return getPluginRegistry()->getCreator(name, version, space);
      },
      borrowed);
  module.def(
      "getAllCreators",
      [] {
        int32_t count = 0;
        nv::IPluginCreatorInterface* const* first = getPluginRegistry()->getAllCreators(&count);
        return std::vector(first, first + count);
      },
      borrowed);
  module.def(
      "loadLibrary",
      [](const char* path) { return reinterpret_cast<uintptr_t>(getPluginRegistry()->loadLibrary(path)); }, Unlocked());
  module.def(
      "deregisterLibrary", [](uintptr_t handle) { getPluginRegistry()->deregisterLibrary(at_address(handle)); },
      Unlocked());
}

}  // namespace

void bind_tensorrt_network(nb::module_& module) {
  using Definition = nv::INetworkDefinition;
  bind_layer(module);
  bind_plugins(module);
  nb::class_<nv::ITensor>(module, "Tensor")
      .def("getName", [](const nv::ITensor& own) { return readable(own.getName()); })
      .INGOT_METHOD(nv::ITensor, setName)
      .INGOT_METHOD(nv::ITensor, getDimensions)
      .INGOT_METHOD(nv::ITensor, setDimensions)
      .INGOT_METHOD(nv::ITensor, setDimensionName)
      .INGOT_METHOD(nv::ITensor, getDimensionName)
      .INGOT_METHOD(nv::ITensor, getType)
      .INGOT_METHOD(nv::ITensor, setType)
      .INGOT_METHOD(nv::ITensor, isNetworkInput)
      .INGOT_METHOD(nv::ITensor, isNetworkOutput)
      .INGOT_METHOD(nv::ITensor, isShapeTensor)
      .INGOT_METHOD(nv::ITensor, setAllowedFormats)
      .INGOT_METHOD(nv::ITensor, getAllowedFormats)
      .INGOT_METHOD(nv::ITensor, setLocation)
      .INGOT_METHOD(nv::ITensor, getLocation)
      .INGOT_METHOD(nv::ITensor, setDynamicRange)
      .INGOT_METHOD(nv::ITensor, dynamicRangeIsSet)
      .INGOT_METHOD(nv::ITensor, resetDynamicRange)
      .INGOT_METHOD(nv::ITensor, getDynamicRangeMin)
      .INGOT_METHOD(nv::ITensor, getDynamicRangeMax);
  nb::class_<Definition, nv::detail::Recording>(module, "Network")
      .INGOT_METHOD(Definition, setName)
      .INGOT_METHOD(Definition, getName)
      .INGOT_METHOD(Definition, getFlags)
      .INGOT_METHOD(Definition, hasImplicitBatchDimension)
      .INGOT_METHOD(Definition, markOutput)
      .INGOT_METHOD(Definition, unmarkOutput)
      .INGOT_METHOD(Definition, removeTensor)
      .INGOT_METHOD(Definition, getNbInputs)
      .INGOT_METHOD(Definition, getNbOutputs)
      .INGOT_METHOD(Definition, getNbLayers)
      .INGOT_METHOD(Definition, setWeightsName)
      .INGOT_METHOD(Definition, addInput, borrowed)
      .INGOT_METHOD(Definition, getInput, borrowed)
      .INGOT_METHOD(Definition, getOutput, borrowed)
      .INGOT_METHOD(Definition, getLayer, borrowed)
      .def(
          "addLayer",
          [](Definition& own, nv::LayerType type, const Tensors& inputs) {
            return own.addLayer(type, inputs.data(), static_cast<int32_t>(inputs.size()));
          },
          borrowed)
      .def("addPlugin", add_plugin, borrowed)
      .def(
          "addLoop", [](Definition& own) -> nv::detail::Scope* { return own.addLoop(); }, borrowed)
      .def("addIfConditional", [](Definition& own) -> nv::detail::Scope* { return own.addIfConditional(); }, borrowed);
}

}  // namespace ingot::python
