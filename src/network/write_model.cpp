#include "base/overloaded.h"
#include "network/schemas.h"
#include "network/wire.h"

namespace ingot::onnx {
namespace {

using Message = protozero::pbf_writer;

void write_texts(Message& message, uint32_t field, const std::vector<std::string>& texts) {
  for (const std::string& text : texts) message.add_string(field, text);
}

void write_unless_empty(Message& message, uint32_t field, const std::string& text) {
  if (!text.empty()) message.add_string(field, text);
}

void write_opsets(Message& parent, uint32_t field, const Opsets& opsets) {
  for (const auto& [domain, version] : opsets) {
    Message message(parent, field);
    message.add_string(wire::opset::domain, domain);
    message.add_int64(wire::opset::version, version);
  }
}

/// Serialised separately, because a nested writer drops empty messages, and an empty shape or dimension has a meaning.
std::string shape_message(const std::vector<Dimension>& shape) {
  std::string bytes;
  Message message(bytes);
  for (const Dimension& dimension : shape) {
    std::string dimension_bytes;
    Message fields(dimension_bytes);
    if (dimension.size) {
      fields.add_int64(wire::dimension::size, *dimension.size);
    } else {
      write_unless_empty(fields, wire::dimension::name, dimension.name);
    }
    message.add_message(wire::shape::dimension, dimension_bytes);
  }
  return bytes;
}

void write_tensor_type(Message& type, const ValueInfo& info) {
  Message tensor_type(type, wire::type::tensor);
  if (info.type) tensor_type.add_int32(wire::tensor_type::element, static_cast<int>(*info.type));
  if (info.shape) tensor_type.add_message(wire::tensor_type::shape, shape_message(*info.shape));
}

void write_value_info(Message message, const ValueInfo& info) {
  message.add_string(wire::value_info::name, info.name);
  Message type(message, wire::value_info::type);
  if (info.is_optional) {
    Message optional(type, wire::type::optional);
    Message element(optional, wire::optional_type::element);
    write_tensor_type(element, info);
  } else {
    write_tensor_type(type, info);
  }
}

class ModelWriter {
 public:
  explicit ModelWriter(const ExternalWriter& write_external) : write_external_(write_external) {}

  void graph(Message message, const Graph& graph);
  void function(Message message, const Function& function);

 private:
  void node(Message message, const Node& node);
  void attribute(Message message, const std::string& name, const Attribute& value);
  void tensor(Message message, const Initializer& tensor) { wire::write_tensor(message, tensor, write_external_); }

  const ExternalWriter& write_external_;
};

void ModelWriter::attribute(Message message, const std::string& name, const Attribute& value) {
  namespace field = wire::attribute;
  message.add_string(field::name, name);
  const Overloaded write_value{
      [&](int64_t integer) { message.add_int64(field::integer, integer); },
      [&](float real) { message.add_float(field::real, real); },
      [&](const std::string& text) { message.add_string(field::text, text); },
      [&](const Tensor& elements) { tensor({message, field::tensor}, {{}, elements}); },
      [&](const std::shared_ptr<const Graph>& subgraph) { graph({message, field::graph}, *subgraph); },
      [&](const std::vector<int64_t>& integers) {
        for (const int64_t integer : integers) message.add_int64(field::integers, integer);
      },
      [&](const std::vector<float>& reals) {
        for (const float real : reals) message.add_float(field::reals, real);
      },
      [&](const std::vector<std::string>& texts) { write_texts(message, field::texts, texts); },
      [&](const AttributeReference& reference) { message.add_string(field::reference, reference.name); },
  };
  std::visit(write_value, value);
  message.add_int32(field::type, type_number(value));
}

void ModelWriter::node(Message message, const Node& node) {
  write_texts(message, wire::node::input, node.inputs);
  write_texts(message, wire::node::output, node.outputs);
  write_unless_empty(message, wire::node::name, node.name);
  message.add_string(wire::node::op_type, node.op_type);
  for (const auto& [name, value] : node.attributes) attribute({message, wire::node::attribute}, name, value);
  write_unless_empty(message, wire::node::domain, node.domain);
  write_unless_empty(message, wire::node::overload, node.overload);
}

void ModelWriter::graph(Message message, const Graph& graph) {
  for (const Node& each : graph.nodes) node({message, wire::graph::node}, each);
  message.add_string(wire::graph::name, graph.name.empty() ? "graph" : graph.name);  // ONNX requires a name.
  for (const Initializer& each : graph.initializers) tensor({message, wire::graph::initializer}, each);
  for (const ValueInfo& input : graph.inputs) write_value_info({message, wire::graph::input}, input);
  for (const ValueInfo& output : graph.outputs) write_value_info({message, wire::graph::output}, output);
}

void ModelWriter::function(Message message, const Function& function) {
  message.add_string(wire::function::name, function.name);
  write_texts(message, wire::function::input, function.inputs);
  write_texts(message, wire::function::output, function.outputs);
  for (const auto& [name, preset] : function.attributes) {
    if (preset) {
      attribute({message, wire::function::attribute_with_default}, name, *preset);
    } else {
      message.add_string(wire::function::attribute, name);
    }
  }
  for (const Node& each : function.nodes) node({message, wire::function::node}, each);
  write_opsets(message, wire::function::opset, function.opsets);
  message.add_string(wire::function::domain, function.domain);
  write_unless_empty(message, wire::function::overload, function.overload);
}

}  // namespace

std::string write_model(const Model& model, const ExternalWriter& write_external) {
  std::string bytes;
  if (!write_external) {
    size_t weights = 0;
    for (const Initializer& initializer : model.graph.initializers) weights += initializer.value.byte_count();
    wire::expect_writable(weights);
    bytes.reserve(weights + weights / 8);  // Growing by doubling would hold the weights three times over.
  }
  Message message(bytes);
  ModelWriter writer(write_external);
  message.add_int64(wire::model::ir_version, model.ir_version);
  write_unless_empty(message, wire::model::producer, model.producer);
  writer.graph({message, wire::model::graph}, model.graph);
  write_opsets(message, wire::model::opset, model.opsets);
  for (const auto& [key, value] : model.metadata) wire::write_entry(message, wire::model::metadata, key, value);
  for (const Function& function : model.functions) writer.function({message, wire::model::function}, function);
  wire::expect_writable(bytes.size());
  return bytes;
}

}  // namespace ingot::onnx
