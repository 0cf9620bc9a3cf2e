#include "compat/python/binding.h"

namespace ingot::python {
namespace {

using RunContext = nv::IExecutionContext;

/// Python has checked that there is an address for each binding.
bool launch(RunContext& context, std::optional<int32_t> batch, const std::vector<uintptr_t>& bindings,
            std::optional<uintptr_t> stream, uintptr_t event) {
  std::vector<void*> addresses;
  std::ranges::transform(bindings, std::back_inserter(addresses), at_address<void>);
  if (!stream) return batch ? context.execute(*batch, addresses.data()) : context.executeV2(addresses.data());
  auto* const on = at_address<CUstream_st>(*stream);
  auto* consumed = at_address<CUevent_st>(event);
  return batch ? context.enqueue(*batch, addresses.data(), on, &consumed)
               : context.enqueueV2(addresses.data(), on, &consumed);
}

void bind_context(nb::module_& module) {
  nb::class_<RunContext, nv::detail::Recording>(module, "Context")
      .INGOT_METHOD(RunContext, setName, Unlocked())
      .INGOT_METHOD(RunContext, getName, Unlocked())
      .INGOT_METHOD(RunContext, setInputShape, Unlocked())
      .INGOT_METHOD(RunContext, getTensorShape, Unlocked())
      .INGOT_METHOD(RunContext, getTensorStrides, Unlocked())
      .INGOT_METHOD(RunContext, getMaxOutputSize, Unlocked())
      .INGOT_METHOD(RunContext, allInputDimensionsSpecified, Unlocked())
      .INGOT_METHOD(RunContext, allInputShapesSpecified, Unlocked())
      .INGOT_METHOD(RunContext, setOptimizationProfile, Unlocked())
      .INGOT_METHOD(RunContext, getOptimizationProfile, Unlocked())
      .INGOT_METHOD(RunContext, updateDeviceMemorySizeForShapes, Unlocked())
      .INGOT_METHOD(RunContext, setEnqueueEmitsProfile, Unlocked())
      .INGOT_METHOD(RunContext, getEnqueueEmitsProfile, Unlocked())
      .INGOT_METHOD(RunContext, reportToProfiler, Unlocked())
      .INGOT_METHOD(RunContext, synchronize, Unlocked())
      .INGOT_METHOD(RunContext, setProfiler, nb::arg().none(), Unlocked())
      .INGOT_METHOD(RunContext, setOutputAllocator, nb::arg(), nb::arg().none(), Unlocked())
      .def(
          "setTensorAddress",
          [](RunContext& own, const char* name, uintptr_t data) {
            return own.setTensorAddress(name, at_address(data));
          },
          Unlocked())
      .def(
          "getTensorAddress",
          [](const RunContext& own, const char* name) {
            return reinterpret_cast<uintptr_t>(own.getTensorAddress(name));
          },
          Unlocked())
      .def(
          "setInputShapeBinding",
          [](RunContext& own, int32_t binding, const std::vector<int32_t>& values) {
            return own.setInputShapeBinding(binding, values.data());
          },
          Unlocked())
      .def(
          "setInputConsumedEvent",
          [](RunContext& own, uintptr_t event) { return own.setInputConsumedEvent(at_address<CUevent_st>(event)); },
          Unlocked())
      .def(
          "setDeviceMemory",
          [](RunContext& own, uintptr_t memory, int64_t bytes) {
            bytes < 0 ? own.setDeviceMemory(at_address(memory)) : own.setDeviceMemoryV2(at_address(memory), bytes);
          },
          Unlocked())
      .def(
          "inferShapes",
          [](RunContext& own) {
            std::vector<const char*> names(own.getEngine().getNbIOTensors());
            const int32_t count = own.inferShapes(static_cast<int32_t>(names.size()), names.data());
            return count < 0 ? std::nullopt
                             : std::optional(std::vector<std::string>(names.begin(), names.begin() + count));
          },
          Unlocked())
      .def(
          "enqueueV3", [](RunContext& own, uintptr_t stream) { return own.enqueueV3(at_address<CUstream_st>(stream)); },
          Unlocked())
      .def("launch", launch, nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg(), Unlocked());
}

}  // namespace

void bind_tensorrt_running(nb::module_& module) {
  using Cuda = nv::ICudaEngine;
  bind_context(module);
  nb::class_<nv::IEngineInspector, nv::detail::Recording>(module, "Inspector")
      .INGOT_METHOD(nv::IEngineInspector, getEngineInformation)
      .INGOT_METHOD(nv::IEngineInspector, getLayerInformation);
  nb::class_<Cuda, nv::detail::Recording>(module, "Engine")
      .INGOT_METHOD(Cuda, createExecutionContext, Unlocked())
      .INGOT_METHOD(Cuda, serialize, Unlocked())
      .INGOT_METHOD(Cuda, createEngineInspector, Unlocked())
      .INGOT_METHOD(Cuda, getNbLayers, Unlocked())
      .INGOT_METHOD(Cuda, getDeviceMemorySizeForProfile, Unlocked())
      .INGOT_METHOD(Cuda, getName)
      .INGOT_METHOD(Cuda, getNbIOTensors)
      .INGOT_METHOD(Cuda, getIOTensorName)
      .INGOT_METHOD(Cuda, getTensorIOMode)
      .INGOT_METHOD(Cuda, getTensorDataType)
      .INGOT_METHOD(Cuda, getTensorShape)
      .INGOT_METHOD(Cuda, getTensorFormat)
      .INGOT_METHOD(Cuda, getTensorFormatDesc)
      .INGOT_METHOD(Cuda, isShapeInferenceIO)
      .INGOT_METHOD(Cuda, getNbOptimizationProfiles)
      .INGOT_METHOD(Cuda, getProfileShape)
      .INGOT_METHOD(Cuda, hasImplicitBatchDimension)
      .INGOT_METHOD(Cuda, getMaxBatchSize)
      .INGOT_METHOD(Cuda, getBindingIndex)
      .INGOT_METHOD(Cuda, getBindingName)
      .INGOT_METHOD(Cuda, bindingIsInput)
      .def("getProfileTensorValues",
           [](const Cuda& own, const char* name, int32_t profile, nv::OptProfileSelector select) {
             const int32_t* first = own.getProfileTensorValues(name, profile, select);
             if (first == nullptr) return Shape();
             const nv::Dims dims = own.getTensorShape(name);
             return Shape(first, first + (dims.nbDims == 0 ? 1 : dims.d[0]));
           });
  module.def("createRuntime", nv::detail::createRuntime);
  nb::class_<nv::IRuntime, nv::detail::Recording>(module, "Runtime")
      .def(
          "deserializeCudaEngine",
          [](nv::IRuntime& own, uintptr_t data, size_t size) {
            return own.deserializeCudaEngine(at_address(data), size);
          },
          Unlocked());
}

}  // namespace ingot::python
