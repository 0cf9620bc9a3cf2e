// Finds the memory of Python's tensors, and lends memory out through DLPack.

#include <nanobind/ndarray.h>

#include <algorithm>
#include <cstring>

#include "values.h"

namespace ingot::python {
namespace {

namespace dlpack = nb::dlpack;

/// The start of DLPack's DLManagedTensorVersioned. The older kind of capsule starts with the tensor.
struct VersionedTensor {
  uint32_t major_version;
  uint32_t minor_version;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  dlpack::dltensor tensor;
};

uintptr_t address_of(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<uintptr_t>(buffer.buf);
  PyBuffer_Release(&buffer);
  return address;
}

bool is_dense(const dlpack::dltensor& tensor, const Shape& shape) {
  if (tensor.strides == nullptr || std::ranges::count(shape, 0) > 0) return true;
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

/// The capsule is left unconsumed, so it goes on owning the memory.
nb::tuple read_capsule(const nb::capsule& capsule) {
  constexpr uint64_t read_only_flag = 1;
  const dlpack::dltensor* tensor = nullptr;
  bool is_writable = true;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) {
    tensor = static_cast<const dlpack::dltensor*>(capsule.data());
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto* versioned = static_cast<const VersionedTensor*>(capsule.data());
    if (versioned->major_version == dlpack::major_version) {
      tensor = &versioned->tensor;
      is_writable = (versioned->flags & read_only_flag) == 0;
    }
  }
  if (tensor == nullptr) throw Error(Error::Code::invalid_argument, "it gave no unused capsule of DLPack 0 or 1");
  const Shape shape(tensor->shape, tensor->shape + tensor->ndim);
  return nb::make_tuple(reinterpret_cast<uintptr_t>(tensor->data) + tensor->byte_offset,
                        nb::make_tuple(tensor->dtype.code, tensor->dtype.bits, tensor->dtype.lanes), tuple_of(shape),
                        is_dense(*tensor, shape), is_writable);
}

nb::object lend(const Memory& memory, std::tuple<uint8_t, uint8_t, uint16_t> element, bool is_writable,
                nb::handle owner) {
  const TensorView view = view_of(memory);
  const std::vector<size_t> shape(view.shape.begin(), view.shape.end());
  const dlpack::dtype type = std::make_from_tuple<dlpack::dtype>(element);
  const int device = view.device.kind == Device::Kind::cpu ? nb::device::cpu::value : nb::device::cuda::value;
  const auto as = [&]<typename... Traits>() {
    return nb::cast(nb::ndarray<nb::array_api, Traits...>(view.data, shape.size(), shape.data(), owner, nullptr, type,
                                                          device, view.device.ordinal));
  };
  return is_writable ? as.operator()<>() : as.operator()<nb::ro>();
}

/// From each object, follows the pointers at all offsets but the last, and gives the bytes at that one.
nb::bytes read_fields(const nb::tuple& objects, const std::vector<size_t>& offsets, size_t size) {
  std::string fields;
  fields.reserve(objects.size() * size);
  for (const nb::handle object : objects) {
    const char* at = reinterpret_cast<const char*>(object.ptr());
    for (size_t hop = 0; at != nullptr && hop + 1 < offsets.size(); ++hop)
      std::memcpy(&at, at + offsets[hop], sizeof at);
    if (at != nullptr) fields.append(at + offsets.at(offsets.size() - 1), size);
  }
  return nb::bytes(fields.data(), fields.size());
}

}  // namespace

void bind_memory(nb::module_& module) {
  module.def("ordinal", [](const std::string& name) {
    const Device device = Device::parse(name);
    return device.kind == Device::Kind::cpu ? -1 : device.ordinal;
  });
  module.def("address_of", address_of);
  module.def("read_capsule", read_capsule);
  module.def("read_fields", read_fields);
  module.def("lend", lend);
  module.def("copy", [](const Memory& from, const Memory& to, uintptr_t stream) {
    without_gil([&] { copy(view_of(from), view_of(to), reinterpret_cast<void*>(stream)); });
  });
}

}  // namespace ingot::python
