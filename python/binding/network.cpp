#include "api/private_exports.h"
#include "values.h"

namespace ingot::python {
namespace {

using Names = std::vector<std::string>;
using Axes = std::vector<std::variant<int64_t, std::string>>;
using Operation = std::variant<std::string, Plugin*>;
using GivenAttributes = std::map<std::string, std::variant<Network*, Names, PlainAttribute>>;

std::vector<Dimension> dimensions_of(const Axes& axes) {
  std::vector<Dimension> shape;
  for (const auto& axis : axes) shape.push_back(std::visit([](const auto& size) { return Dimension(size); }, axis));
  return shape;
}

Attribute attribute_of(Network* body) {
  return *body;
}

Attribute attribute_of(const Names& strings) {
  return strings;
}

Attribute attribute_of(const PlainAttribute& attribute) {
  const Tensor value = copy_of(std::get<Memory>(attribute));
  const int64_t count = value.element_count();
  switch (std::get<int>(attribute)) {
    case INGOT_ATTRIBUTE_FLOAT: return *value.data<float>();
    case INGOT_ATTRIBUTE_INT: return *value.data<int64_t>();
    case INGOT_ATTRIBUTE_STRING: return std::string(value.data<uint8_t>(), value.data<uint8_t>() + count);
    case INGOT_ATTRIBUTE_FLOATS: return std::vector(value.data<float>(), value.data<float>() + count);
    case INGOT_ATTRIBUTE_INTS: return std::vector(value.data<int64_t>(), value.data<int64_t>() + count);
    default: return value;
  }
}

Attributes attributes_of(const GivenAttributes& given) {
  Attributes attributes;
  for (const auto& [name, value] : given) {
    attributes.emplace(name, std::visit([](const auto& held) { return attribute_of(held); }, value));
  }
  return attributes;
}

/// Calls `use` with an operator's name or with a plugin.
template <typename Use>
auto with(const Operation& operation, const Use& use) {
  const auto* plugin = std::get_if<Plugin*>(&operation);
  return plugin ? use(**plugin) : use(std::get<std::string>(operation));
}

nb::list nodes_of(const Network& network) {
  const auto tuple = [](const Names& names) {
    nb::list list;
    for (const std::string& name : names) list.append(readable(name));
    return nb::tuple(list);
  };
  nb::list nodes;
  for (const NodeInfo& node : network.nodes()) {
    nodes.append(nb::make_tuple(readable(node.name), readable(node.domain), readable(node.op_type), tuple(node.inputs),
                                tuple(node.outputs)));
  }
  return nodes;
}

void bind_files(nb::class_<Network>& type) {
  type.def_static("from_onnx",
                  [](const nb::bytes& path, nb::handle poll) {
                    const auto progress = [call = Function(poll)](const Progress&) {
                      const GilAcquire scope;
                      return call().is_none();
                    };
                    return without_gil([&, text = path_of(path)] { return internal::read_network(text, progress); });
                  })
      .def_static("from_bytes",
                  [](uintptr_t address, size_t size, const nb::bytes& path) {
                    return without_gil([&, text = path_of(path)] {
                      return Network::from_bytes(reinterpret_cast<void*>(address), size, text);
                    });
                  })
      .def("save", [](const Network& network,
                      const nb::bytes& path) { without_gil([&, text = path_of(path)] { network.save(text); }); })
      .def("to_bytes",
           [](const Network& network) { return bytes_of(without_gil([&] { return network.to_bytes(); })); });
}

void bind_editing(nb::class_<Network>& type) {
  type.def("add_input",
           [](Network& network, const std::string& name, int number, const Axes& shape) {
             return network.add_input(name, static_cast<DataType>(number), dimensions_of(shape));
           })
      .def("add_constant", &Network::add_constant)
      .def("constant", &Network::constant)
      .def("add_node",
           [](Network& network, const Operation& operation, const Names& inputs, const Names& outputs,
              const GivenAttributes& given) {
             with(operation, [&](const auto& op) { network.add_node(op, inputs, outputs, attributes_of(given)); });
           })
      .def("apply",
           [](Network& network, const Operation& operation, const Names& inputs, const GivenAttributes& given) {
             return with(operation, [&](const auto& op) { return network.apply(op, inputs, attributes_of(given)); });
           })
      .def("replace_node",
           [](Network& network, const std::string& node, const Operation& operation, const Names& inputs,
              const GivenAttributes& given) {
             with(operation, [&](const auto& op) { network.replace_node(node, op, inputs, attributes_of(given)); });
           })
      .def("mark_output", nb::overload_cast<const std::string&>(&Network::mark_output))
      .def("mark_output", nb::overload_cast<const std::string&, const std::string&>(&Network::mark_output))
      .def("mark_output",
           [](Network& network, const std::string& name, int number, const Axes& shape) {
             network.mark_output(name, static_cast<DataType>(number), dimensions_of(shape));
           })
      .def("unmark_output", &Network::unmark_output)
      .def("subgraph", &Network::subgraph);
}

/// The helpers that do more than `apply`.
void bind_layers(nb::class_<Network>& type) {
  type.def("conv", &Network::conv, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("conv_transpose", &Network::conv_transpose, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("linear", &Network::linear, nb::arg(), nb::arg(), nb::arg().none())
      .def("batch_norm", &Network::batch_norm)
      .def("layer_norm", &Network::layer_norm)
      .def("max_pool", &Network::max_pool)
      .def("average_pool", &Network::average_pool)
      .def("resize", &Network::resize)
      .def("reshape", &Network::reshape)
      .def("slice", &Network::slice);
}

}  // namespace

void bind_network(nb::module_& module) {
  nb::class_<Tensor>(module, "Weights").def_static("copy_of", copy_of);
  nb::class_<WindowOptions>(module, "Window").def(nb::init<Shape, Shape, Shape>());
  nb::class_<Network> type(module, "Network");
  type.def(nb::init<int>())
      .def("inputs", [](const Network& network) { return list_of(network.inputs()); })
      .def("outputs", [](const Network& network) { return list_of(network.outputs()); })
      .def("info", [](const Network& network, const std::string& value) { return tuple_of(network.info(value)); })
      .def("nodes", nodes_of);
  bind_files(type);
  bind_editing(type);
  bind_layers(type);
}

}  // namespace ingot::python
