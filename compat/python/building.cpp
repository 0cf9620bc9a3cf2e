#include "compat/python/binding.h"

namespace ingot::python {
namespace {

void bind_parser(nb::module_& module) {
  using Parser = nvonnxparser::IParser;
  module.def("createParser", nvonnxparser::createParser);
  nb::class_<Parser>(module, "Parser")
      .def(
          "parse",
          [](Parser& own, uintptr_t model, size_t size, const char* path) {
            return own.parse(at_address(model), size, path);
          },
          Unlocked())
      .INGOT_METHOD(Parser, parseFromFile, Unlocked())
      .INGOT_METHOD(Parser, supportsOperator)
      .INGOT_METHOD(Parser, getNbErrors)
      .INGOT_METHOD(Parser, clearErrors)
      .INGOT_METHOD(Parser, getNbSubgraphs)
      .INGOT_METHOD(Parser, isSubgraphSupported)
      .def("getSubgraphNodes",
           [](Parser& own, int64_t index) {
             int64_t count = 0;
             const int64_t* first = own.getSubgraphNodes(index, count);
             return Shape(first, first + count);
           })
      .def("getError", [](const Parser& own, int index) -> nb::object {
        const nvonnxparser::IParserError* error = own.getError(index);
        if (error == nullptr) return nb::none();
        return nb::make_tuple(static_cast<int>(error->code()), readable(error->desc()), error->node(),
                              readable(error->nodeName()), readable(error->nodeOperator()));
      });
}

void bind_refitter(nb::module_& module) {
  using ParserRefitter = nvonnxparser::IParserRefitter;
  module.def("createRefitter", nv::createInferRefitter).def("createParserRefitter", nvonnxparser::createParserRefitter);
  nb::class_<nv::IRefitter, nv::detail::Recording>(module, "Refitter")
      .INGOT_METHOD(nv::IRefitter, setWeights)
      .INGOT_METHOD(nv::IRefitter, setNamedWeights)
      .INGOT_METHOD(nv::IRefitter, unsetNamedWeights)
      .INGOT_METHOD(nv::IRefitter, getWeightsPrototype)
      .INGOT_METHOD(nv::IRefitter, refitCudaEngine, Unlocked())
      .def("getAll",
           [](nv::IRefitter& own) {
             std::vector<const char*> layers(own.getAll(0, nullptr, nullptr));
             std::vector<nv::WeightsRole> roles(layers.size());
             own.getAll(static_cast<int32_t>(layers.size()), layers.data(), roles.data());
             return std::pair(layers, roles);
           })
      .def("getAllWeights", [](nv::IRefitter& own) {
        std::vector<const char*> names(std::max(own.getAllWeights(0, nullptr), 0));
        own.getAllWeights(static_cast<int32_t>(names.size()), names.data());
        return names;
      });
  nb::class_<ParserRefitter>(module, "ParserRefitter")
      .def("refitFromBytes", [](ParserRefitter& own, uintptr_t model, size_t size,
                                const char* path) { return own.refitFromBytes(at_address(model), size, path); })
      .INGOT_METHOD(ParserRefitter, refitFromFile);
}

}  // namespace

void bind_tensorrt_building(nb::module_& module) {
  using Profile = nv::IOptimizationProfile;
  using Config = nv::IBuilderConfig;
  bind_parser(module);
  bind_refitter(module);
  nb::class_<Profile>(module, "Profile")
      .INGOT_METHOD(Profile, setDimensions)
      .INGOT_METHOD(Profile, getDimensions)
      .INGOT_METHOD(Profile, isValid)
      .def("setShapeValues",
           [](Profile& own, const char* input, nv::OptProfileSelector select, const std::vector<int32_t>& values) {
             return own.setShapeValues(input, select, values.data(), static_cast<int32_t>(values.size()));
           })
      .def("getShapeValues", [](const Profile& own, const char* input, nv::OptProfileSelector select) {
        const int32_t* first = own.getShapeValues(input, select);
        return Shape(first, first + (first != nullptr ? own.getNbShapeValues(input) : 0));
      });
  nb::class_<nv::ITimingCache>(module, "TimingCache")
      .INGOT_METHOD(nv::ITimingCache, serialize)
      .INGOT_METHOD(nv::ITimingCache, combine)
      .INGOT_METHOD(nv::ITimingCache, reset);
  nb::class_<Config>(module, "Config")
      .INGOT_METHOD(Config, setFlags)
      .INGOT_METHOD(Config, getFlags)
      .INGOT_METHOD(Config, setBuilderOptimizationLevel)
      .INGOT_METHOD(Config, getBuilderOptimizationLevel)
      .INGOT_METHOD(Config, setTacticSources)
      .INGOT_METHOD(Config, getTacticSources)
      .INGOT_METHOD(Config, setEngineCapability)
      .INGOT_METHOD(Config, getEngineCapability)
      .INGOT_METHOD(Config, setMemoryPoolLimit)
      .INGOT_METHOD(Config, getMemoryPoolLimit)
      .INGOT_METHOD(Config, addOptimizationProfile)
      .INGOT_METHOD(Config, getNbOptimizationProfiles)
      .INGOT_METHOD(Config, setCalibrationProfile)
      .INGOT_METHOD(Config, setTimingCache)
      .INGOT_METHOD(Config, setDefaultDeviceType)
      .INGOT_METHOD(Config, getDefaultDeviceType)
      .INGOT_METHOD(Config, setDeviceType)
      .INGOT_METHOD(Config, getDeviceType)
      .INGOT_METHOD(Config, setInt8Calibrator, nb::arg().none())
      .INGOT_METHOD(Config, setProgressMonitor, nb::arg().none())
      .def("createTimingCache",
           [](const Config& own, const nb::bytes& data) { return own.createTimingCache(data.data(), data.size()); });
  module.def("createBuilder", nv::detail::createBuilder);
  nb::class_<nv::IBuilder, nv::detail::Recording>(module, "Builder")
      .INGOT_METHOD(nv::IBuilder, createNetworkV2)
      .INGOT_METHOD(nv::IBuilder, createBuilderConfig)
      .INGOT_METHOD(nv::IBuilder, setMaxBatchSize)
      .INGOT_METHOD(nv::IBuilder, getMaxBatchSize)
      .INGOT_METHOD(nv::IBuilder, createOptimizationProfile, borrowed)
      .INGOT_METHOD(nv::IBuilder, buildEngineWithConfig, Unlocked())
      .INGOT_METHOD(nv::IBuilder, buildSerializedNetwork, Unlocked());
}

}  // namespace ingot::python
