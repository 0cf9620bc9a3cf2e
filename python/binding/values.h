#pragma once

#include <ingot/ingot.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "interpreter.h"

// The plain values that cross between Python and C++. ingot/_core.pyi describes the Python side.

namespace ingot::python {

/// An address, ONNX's number for the type, the shape, and a GPU's ordinal or -1. Python keeps the memory alive.
using Memory = std::tuple<uintptr_t, int, Shape, int>;

/// An attribute's name, ONNX's number for its kind, and its value as a tensor.
using PlainAttribute = std::tuple<std::string, int, Memory>;

TensorView view_of(Memory memory);
nb::tuple memory_of(const TensorView& view);
/// Copies the elements, from any device.
Tensor copy_of(const Memory& memory, uintptr_t stream = 0);

nb::tuple tuple_of(const Shape& shape);
nb::tuple tuple_of(const TensorInfo& tensor);
nb::list list_of(const std::vector<TensorInfo>& tensors);
nb::bytes bytes_of(const std::vector<std::byte>& bytes);
std::string path_of(const nb::bytes& path);

BuildOptions build_options(const nb::dict& keywords);
LoadOptions load_options(const nb::dict& keywords);

void bind_options(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_plugin(nb::module_& module);
void bind_network(nb::module_& module);
void bind_engine(nb::module_& module);
/// In compat/python.
void bind_tensorrt(nb::module_& parent);
void bind_generator(nb::module_& module);

}  // namespace ingot::python
