#pragma once

#include <NvOnnxParser.h>

#include <algorithm>

#include "python/binding/values.h"

// TensorRT's C++ interface as ingot._core.tensorrt, in plain values. Enumerations are numbers, dimensions are lists,
// and addresses are integers. The classes that users see are in ingot/tensorrt.

namespace nanobind::detail {

/// Passes a `Value` as the `Plain` value that it converts to and from.
template <typename Type, typename Plain, typename Conversion>
struct plain_caster {
  NB_TYPE_CASTER(Type, make_caster<Plain>::Name)

  bool from_python(handle source, uint32_t flags, cleanup_list* cleanup) noexcept {
    make_caster<Plain> plain;
    return plain.from_python(source, flags, cleanup) && Conversion::read(plain.operator cast_t<Plain>(), value);
  }
  static handle from_cpp(const Type& given, rv_policy policy, cleanup_list* cleanup) noexcept {
    return make_caster<Plain>::from_cpp(Conversion::write(given), policy, cleanup);
  }
};

struct enum_as_number {
  template <typename Enum>
  static bool read(int number, Enum& value) {
    return value = static_cast<Enum>(number), true;
  }
  static int write(auto value) { return static_cast<int>(value); }
};

/// None stands for invalid dimensions.
struct dims_as_list {
  static bool read(const std::optional<ingot::Shape>& sizes, nvinfer1::Dims64& dims) {
    if (!sizes) return false;
    dims = {static_cast<int32_t>(sizes->size()), {}};  // The library refuses too many.
    std::copy_n(sizes->begin(), std::min<size_t>(sizes->size(), std::size(dims.d)), dims.d);
    return true;
  }
  static std::optional<ingot::Shape> write(const nvinfer1::Dims64& dims) {
    return dims.nbDims < 0 ? std::nullopt : std::optional(ingot::Shape(dims.d, dims.d + dims.nbDims));
  }
};

struct weights_as_tuple {
  using Plain = std::tuple<int, uintptr_t, int64_t>;
  static bool read(const Plain& plain, nvinfer1::Weights& weights) {
    const auto& [type, address, count] = plain;
    return weights = {static_cast<nvinfer1::DataType>(type), reinterpret_cast<const void*>(address), count}, true;
  }
  static Plain write(const nvinfer1::Weights& weights) {
    return {static_cast<int>(weights.type), reinterpret_cast<uintptr_t>(weights.values), weights.count};
  }
};

template <>
struct type_caster<nvinfer1::Dims64> : plain_caster<nvinfer1::Dims64, std::optional<ingot::Shape>, dims_as_list> {};
template <>
struct type_caster<nvinfer1::Weights> : plain_caster<nvinfer1::Weights, weights_as_tuple::Plain, weights_as_tuple> {};

#define INGOT_AS_NUMBER(Enum) \
  template <>                 \
  struct type_caster<Enum> : plain_caster<Enum, int, enum_as_number> {};
INGOT_AS_NUMBER(nvinfer1::DataType)
INGOT_AS_NUMBER(nvinfer1::DeviceType)
INGOT_AS_NUMBER(nvinfer1::EngineCapability)
INGOT_AS_NUMBER(nvinfer1::ExecutionContextAllocationStrategy)
INGOT_AS_NUMBER(nvinfer1::LayerInformationFormat)
INGOT_AS_NUMBER(nvinfer1::LayerType)
INGOT_AS_NUMBER(nvinfer1::MemoryPoolType)
INGOT_AS_NUMBER(nvinfer1::OptProfileSelector)
INGOT_AS_NUMBER(nvinfer1::PluginFieldType)
INGOT_AS_NUMBER(nvinfer1::TensorFormat)
INGOT_AS_NUMBER(nvinfer1::TensorIOMode)
INGOT_AS_NUMBER(nvinfer1::TensorLocation)
INGOT_AS_NUMBER(nvinfer1::WeightsRole)
#undef INGOT_AS_NUMBER

}  // namespace nanobind::detail

namespace ingot::python {

namespace nv = nvinfer1;

constexpr auto borrowed = nb::rv_policy::reference;
/// For a call that takes long, or takes a lock under which another thread may call back.
using Unlocked = nb::call_guard<GilRelease>;

/// Binds a method under its C++ name.
#define INGOT_METHOD(Class, name, ...) def(#name, &Class::name __VA_OPT__(, ) __VA_ARGS__)

template <typename T = void>
T* at_address(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

void bind_tensorrt_callbacks(nb::module_& module);
void bind_tensorrt_network(nb::module_& module);
void bind_tensorrt_building(nb::module_& module);
void bind_tensorrt_running(nb::module_& module);

}  // namespace ingot::python
