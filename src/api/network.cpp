#include <algorithm>

#include "api/editor.h"
#include "api/internals.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "base/text.h"
#include "engine/gate.h"
#include "engine/signature.h"
#include "network/schemas.h"
#include "plugin/matching.h"

namespace ingot {
namespace {

onnx::Attribute private_attribute(const Attribute& attribute, Editor& editor) {
  const Overloaded convert = {
      [](const Tensor& tensor) { return onnx::Attribute(private_copy(tensor)); },
      [&](const Network& subgraph) {
        Editor& inner = Internals::editor(subgraph);
        editor.adopt_needs_of(inner);
        return onnx::Attribute(std::make_shared<const onnx::Graph>(inner.finished_graph()));
      },
      [](const auto& value) { return onnx::Attribute(value); },
  };
  return std::visit(convert, attribute);
}

onnx::Node node_without_operator(Editor& editor, const std::vector<std::string>& inputs,
                                 const std::vector<std::string>& outputs, const Attributes& attributes) {
  onnx::Node node{.inputs = inputs, .outputs = outputs};
  for (const auto& [name, value] : attributes) node.attributes.emplace(name, private_attribute(value, editor));
  return node;
}

onnx::Node with_operator(Editor& editor, const std::string& op_type, onnx::Node node) {
  const size_t mark = op_type.rfind("::");
  node.op_type = mark == std::string::npos ? op_type : op_type.substr(mark + 2);
  if (mark != std::string::npos) node.domain = op_type.substr(0, mark);
  editor.import_domain(node.domain, 1);
  return node;
}

onnx::Node with_operator(Editor& editor, const Plugin& plugin, onnx::Node node) {
  editor.direct_to(plugin, node);
  return node;
}

void add_any(Editor& editor, const auto& op, const std::vector<std::string>& inputs,
             const std::vector<std::string>& outputs, const Attributes& attributes) {
  editor.all_or_nothing(
      [&] { editor.add_node(with_operator(editor, op, node_without_operator(editor, inputs, outputs, attributes))); });
}

void replace_with_any(Editor& editor, const std::string& node, const auto& op, const std::vector<std::string>& inputs,
                      const Attributes& attributes) {
  editor.all_or_nothing([&] {
    editor.replace_node(node, with_operator(editor, op, node_without_operator(editor, inputs, {}, attributes)));
  });
}

/// The attribute of a Constant node that takes a value of this kind.
std::string constant_attribute_for(const std::string& name, const onnx::Attribute& value) {
  if (std::holds_alternative<float>(value)) return "value_float";
  if (std::holds_alternative<int64_t>(value)) return "value_int";
  if (std::holds_alternative<std::vector<float>>(value)) return "value_floats";
  if (std::holds_alternative<std::vector<int64_t>>(value)) return "value_ints";
  if (std::holds_alternative<Tensor>(value)) return "value";
  fail(Code::invalid_argument, Remedy{"use numbers or a tensor"}, "the attribute {} cannot be an input", quote(name));
}

onnx::Function to_function(Editor& editor, const Attributes& attributes) {
  const onnx::Graph graph = editor.finished_graph();
  if (graph.outputs.empty()) fail(Code::invalid_argument, Remedy{"mark a value as one"}, "the network has no outputs");
  if (!editor.plugins().empty() || !editor.model().functions.empty()) {
    fail(Code::unsupported, Remedy{"use only ONNX's operators"}, "the network has plugins or functions of its own");
  }
  onnx::Function function{.opsets = editor.model().opsets};
  for (const TensorInfo& input : declared_inputs(editor.model(), {})) function.inputs.push_back(input.name);
  for (const auto& [name, given] : attributes) {
    if (std::erase(function.inputs, name) == 0) {
      fail(Code::invalid_argument, Remedy{"add an input for each attribute"}, "the network has no input {}",
           quote(name));
    }
    const onnx::Attribute preset = private_attribute(given, editor);
    const onnx::AttributeReference reference = {name, onnx::type_number(preset)};
    function.nodes.push_back({"Constant", {}, {name}, {{constant_attribute_for(name, preset), reference}}});
    function.attributes[name] = preset;
  }
  for (const auto& [name, value] : graph.initializers)
    function.nodes.push_back({"Constant", {}, {name}, {{"value", value}}});
  function.nodes.insert(function.nodes.end(), graph.nodes.begin(), graph.nodes.end());
  for (const onnx::ValueInfo& output : graph.outputs) function.outputs.push_back(output.name);
  return function;
}

}  // namespace

const onnx::Model& Internals::model(const Network& network) {
  return network.editor_->model();
}

BuildOptions Internals::with_plugins_of(const Network& network, BuildOptions options) {
  const std::vector<Plugin>& own = network.editor_->plugins();
  options.plugins.insert(options.plugins.begin(), own.begin(), own.end());
  return options;
}

Network::Network(int opset) {
  translated([&] {
    if (opset < 1 || opset > frontend::latest_opset) {
      fail(Code::invalid_argument, Remedy{fmt::format("use 1 to {}", frontend::latest_opset)}, "the opset is {}",
           opset);
    }
    editor_ = std::make_shared<Editor>(onnx::Model{.opsets = {{"", opset}}, .graph = {"network"}, .producer = "ingot"});
  });
}

Network Network::subgraph() const {
  return translated([&] {
    const onnx::Model& model = editor_->model();
    onnx::Model inner = {.opsets = model.opsets, .graph = {"subgraph"}, .functions = model.functions};
    return Network(std::make_shared<Editor>(std::move(inner), editor_));
  });
}

std::vector<TensorInfo> Network::inputs() const {
  return translated([&] { return declared_inputs(editor_->model(), {}); });
}

std::vector<TensorInfo> Network::outputs() const {
  return translated([&] {
    std::vector<TensorInfo> outputs;
    for (const onnx::ValueInfo& output : editor_->typed_outputs()) outputs.push_back(describe(output, {}));
    return outputs;
  });
}

std::vector<NodeInfo> Network::nodes() const {
  return translated([&] {
    std::vector<NodeInfo> nodes;
    for (const onnx::Node& node : editor_->model().graph.nodes) {
      nodes.push_back({node.name, node.domain, node.op_type, node.inputs, node.outputs});
    }
    return nodes;
  });
}

TensorInfo Network::info(const std::string& value) const {
  return translated([&] { return editor_->info(value); });
}

std::string Network::add_input(const std::string& name, DataType type, const std::vector<Dimension>& shape) {
  return translated([&] {
    editor_->add_input({name, type, shape});
    return name;
  });
}

std::string Network::add_constant(const std::string& name, const Tensor& value) {
  return translated([&] {
    editor_->add_constant(name, value);
    return name;
  });
}

std::string Network::constant(const Tensor& value) {
  return translated([&] { return add_constant(editor_->generated_name("constant"), value); });
}

void Network::add_node(const std::string& op_type, const std::vector<std::string>& inputs,
                       const std::vector<std::string>& outputs, const Attributes& attributes) {
  translated([&] { add_any(*editor_, op_type, inputs, outputs, attributes); });
}

void Network::add_node(const Plugin& plugin, const std::vector<std::string>& inputs,
                       const std::vector<std::string>& outputs, const Attributes& attributes) {
  translated([&] { add_any(*editor_, plugin, inputs, outputs, attributes); });
}

std::string Network::apply(const std::string& op_type, const std::vector<std::string>& inputs,
                           const Attributes& attributes) {
  return translated([&] {
    std::string name = editor_->generated_name(to_lower(op_type));
    add_any(*editor_, op_type, inputs, {name}, attributes);
    return name;
  });
}

std::string Network::apply(const Plugin& plugin, const std::vector<std::string>& inputs, const Attributes& attributes) {
  return translated([&] {
    std::string name = editor_->generated_name(to_lower(plugin.name()));
    add_any(*editor_, plugin, inputs, {name}, attributes);
    return name;
  });
}

void Network::replace_node(const std::string& node, const std::string& op_type, const std::vector<std::string>& inputs,
                           const Attributes& attributes) {
  translated([&] { replace_with_any(*editor_, node, op_type, inputs, attributes); });
}

void Network::replace_node(const std::string& node, const Plugin& plugin, const std::vector<std::string>& inputs,
                           const Attributes& attributes) {
  translated([&] { replace_with_any(*editor_, node, plugin, inputs, attributes); });
}

void Network::use_plugin(const Plugin& plugin) {
  translated([&] { editor_->use_plugin(plugin); });
}

void Network::mark_output(const std::string& name) {
  translated([&] { editor_->mark_output({name}); });
}

void Network::mark_output(const std::string& value, const std::string& name) {
  translated([&] {
    if (name != value) editor_->add_node({"Identity", {value}, {name}});
    editor_->mark_output({name});
  });
}

void Network::mark_output(const std::string& name, DataType type, const std::vector<Dimension>& shape) {
  translated([&] { editor_->mark_output(to_onnx({name, type, shape})); });
}

void Network::unmark_output(const std::string& name) {
  translated([&] { editor_->unmark_output(name); });
}

Plugin Network::to_plugin(const std::string& domain, const std::string& name, int version,
                          const Attributes& attributes) const {
  return translated([&] {
    onnx::Function function = to_function(*editor_, attributes);
    function.domain = domain;
    function.name = name;
    return PluginDefinition::to_handle(define_plugin(std::move(function), version));
  });
}

}  // namespace ingot
