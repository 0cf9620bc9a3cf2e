#include "values.h"

namespace ingot::python {

TensorView view_of(Memory memory) {
  auto& [address, type, shape, gpu] = memory;
  return {reinterpret_cast<void*>(address), static_cast<DataType>(type), std::move(shape),
          gpu < 0 ? Device::cpu() : Device::cuda(gpu)};
}

nb::tuple memory_of(const TensorView& view) {
  return nb::make_tuple(reinterpret_cast<uintptr_t>(view.data), static_cast<int>(view.type), tuple_of(view.shape),
                        view.device.kind == Device::Kind::cpu ? -1 : view.device.ordinal);
}

Tensor copy_of(const Memory& memory, uintptr_t stream) {
  const TensorView view = view_of(memory);
  return without_gil([&] {
    Tensor tensor(view.type, view.shape);
    copy(view, TensorView::of(tensor), reinterpret_cast<void*>(stream));
    return tensor;
  });
}

nb::tuple tuple_of(const Shape& shape) {
  return nb::tuple(nb::cast(shape));
}

nb::tuple tuple_of(const TensorInfo& tensor) {
  nb::list shape;
  for (const Dimension& axis : tensor.shape) {
    if (axis.size >= 0) {
      shape.append(axis.size);
    } else {
      shape.append(axis.name.empty() ? nb::none() : nb::object(readable(axis.name)));
    }
  }
  return nb::make_tuple(readable(tensor.name), static_cast<int>(tensor.type), nb::tuple(shape));
}

nb::list list_of(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& tensor : tensors) list.append(tuple_of(tensor));
  return list;
}

nb::bytes bytes_of(const std::vector<std::byte>& bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

std::string path_of(const nb::bytes& path) {
  std::string text(path.c_str(), path.size());
  if (text.find('\0') != std::string::npos) throw Error(Error::Code::invalid_argument, "a path holds a null character");
  return text;
}

}  // namespace ingot::python
