#include "values.h"

namespace ingot::python {
namespace {

void add_input(Network& network, const std::string& name, int type,
               const std::vector<std::variant<int64_t, std::string>>& shape) {
  std::vector<Dimension> axes;
  for (const auto& axis : shape) axes.push_back(std::visit([](const auto& value) { return Dimension(value); }, axis));
  network.add_input(name, static_cast<DataType>(type), axes);
}

Attribute attribute_of(int kind, const Tensor& value) {
  const int64_t count = value.element_count();
  switch (kind) {
    case INGOT_ATTRIBUTE_FLOAT: return *value.data<float>();
    case INGOT_ATTRIBUTE_INT: return *value.data<int64_t>();
    case INGOT_ATTRIBUTE_STRING: return std::string(value.data<uint8_t>(), value.data<uint8_t>() + count);
    case INGOT_ATTRIBUTE_FLOATS: return std::vector(value.data<float>(), value.data<float>() + count);
    case INGOT_ATTRIBUTE_INTS: return std::vector(value.data<int64_t>(), value.data<int64_t>() + count);
    default: return value;
  }
}

void add_node(Network& network, const std::string& op_type, const std::vector<std::string>& inputs,
              const std::vector<std::string>& outputs, const std::vector<PlainAttribute>& given) {
  Attributes attributes;
  for (const auto& [name, kind, memory] : given) attributes.emplace(name, attribute_of(kind, copy_of(memory)));
  network.add_node(op_type, inputs, outputs, attributes);
}

}  // namespace

void bind_network(nb::module_& module) {
  nb::class_<Network>(module, "Network")
      .def(nb::init<int>())
      .def_static(
          "from_onnx",
          [](const nb::bytes& path) { return unlocked([text = path_of(path)] { return Network::from_onnx(text); }); })
      .def_static("from_bytes",
                  [](uintptr_t address, size_t size) {
                    return unlocked([&] { return Network::from_bytes(reinterpret_cast<void*>(address), size); });
                  })
      .def("save", [](const Network& network,
                      const nb::bytes& path) { unlocked([&, text = path_of(path)] { network.save(text); }); })
      .def("to_bytes", [](const Network& network) { return bytes_of(unlocked([&] { return network.to_bytes(); })); })
      .def("inputs", [](const Network& network) { return list_of(network.inputs()); })
      .def("outputs", [](const Network& network) { return list_of(network.outputs()); })
      .def("add_input", add_input)
      .def("add_constant", [](Network& network, const std::string& name,
                              const Memory& value) { network.add_constant(name, copy_of(value)); })
      .def("add_node", add_node)
      .def("mark_output", [](Network& network, const std::string& name) { network.mark_output(name); });
}

}  // namespace ingot::python
