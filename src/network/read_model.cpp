#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "network/other_formats.h"
#include "network/wire.h"

namespace ingot::onnx {
namespace {

using wire::Fields;

std::string canonical_domain(std::string_view domain) {
  return std::string(domain == "ai.onnx" ? "" : domain);
}

void read_opset(std::string_view message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  for (Fields fields(message); fields.next();) {
    if (fields.number() == wire::opset::domain) {
      domain = canonical_domain(fields.bytes());
    } else if (fields.number() == wire::opset::version) {
      version = fields.integer();
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
}

Dimension read_dimension(std::string_view message) {
  Dimension dimension;
  for (Fields fields(message); fields.next();) {
    if (fields.number() == wire::dimension::name) {
      dimension.name = fields.text();
    } else if (fields.number() == wire::dimension::size) {
      // Some converters write -1 for a dynamic size.
      if (const int64_t size = fields.integer(); size >= 0) dimension.size = size;
    }
  }
  return dimension;
}

void read_tensor_type(std::string_view message, ValueInfo& info, int64_t& element) {
  for (Fields fields(message); fields.next();) {
    if (fields.number() == wire::tensor_type::element) {
      element = fields.integer();
    } else if (fields.number() == wire::tensor_type::shape) {
      info.shape.emplace();
      for (Fields shape(fields.bytes()); shape.next();) {
        if (shape.number() == wire::shape::dimension) info.shape->push_back(read_dimension(shape.bytes()));
      }
    }
  }
}

const char* container_name(uint32_t field) {
  switch (field) {
    case wire::type::sequence: return "a sequence";
    case wire::type::map: return "a map";
    case wire::type::sparse_tensor: return "a sparse tensor";
    case wire::type::optional: return "an optional value";
    default: return nullptr;
  }
}

std::string name_in_value_info(std::string_view message) {
  for (Fields fields(message); fields.next();) {
    if (fields.number() == wire::value_info::name) return fields.text();
  }
  return {};
}

/// The tensor type within an optional type, if that is what it holds.
std::optional<std::string_view> optional_tensor_type(std::string_view message) {
  for (Fields fields(message); fields.next();) {
    if (fields.number() != wire::optional_type::element) continue;
    for (Fields type(fields.bytes()); type.next();) {
      if (type.number() == wire::type::tensor) return type.bytes();
    }
  }
  return std::nullopt;
}

/// Only the model's own outputs must be tensors, and its inputs tensors or optional ones. Elsewhere a container has no
/// `type`.
ValueInfo read_value_info(std::string_view message, std::string_view role, bool must_be_tensor) {
  ValueInfo info;
  int64_t element = 0;
  const char* container = nullptr;
  for (Fields fields(message); fields.next();) {
    if (fields.number() == wire::value_info::name) {
      info.name = fields.text();
    } else if (fields.number() == wire::value_info::type) {
      for (Fields type(fields.bytes()); type.next();) {
        if (must_be_tensor && role == "input" && type.number() == wire::type::optional) {
          if (const auto tensor = optional_tensor_type(type.bytes())) {
            read_tensor_type(*tensor, info, element);
            info.is_optional = true;
            continue;
          }
        }
        if (container == nullptr) container = container_name(type.number());
        if (type.number() == wire::type::tensor) read_tensor_type(type.bytes(), info, element);
      }
    }
  }
  at_place(fmt::format("{} {}", role, quote(info.name)), [&] {
    if (container != nullptr && must_be_tensor) {
      fail(Code::unsupported, Remedy{"export the model with plain tensors as its inputs and outputs"}, "it is {}",
           container);
    }
    if (element != 0) info.type = element_type(element);
  });
  return info;
}

std::vector<float> floats_in(const std::string& bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  return values;
}

class ModelReader {
 public:
  ModelReader(const ExternalReader& read_external, bool is_outline)
      : read_external_(read_external), is_outline_(is_outline) {}

  Model model(std::string_view message);

 private:
  Graph graph(std::string_view message, int depth);
  Node node(std::string_view message, int depth);
  /// Lists of tensors, of graphs and of types, which no operator of Ingot's reads, have no value.
  std::pair<std::string, std::optional<Attribute>> attribute(std::string_view message, int depth);
  Function function(std::string_view message);

  const ExternalReader& read_external_;
  bool is_outline_;
};

std::pair<std::string, std::optional<Attribute>> ModelReader::attribute(std::string_view message, int depth) {
  namespace field = wire::attribute;
  std::string name, reference, reals;
  std::vector<int64_t> integers;
  std::vector<std::string> texts;
  std::optional<Attribute> single;
  int type = 0;
  for (Fields fields(message); fields.next();) {
    if (is_outline_ && fields.number() != field::name && fields.number() != field::graph) continue;
    switch (fields.number()) {
      case field::name: name = fields.text(); break;
      case field::type: type = static_cast<int>(fields.integer()); break;
      case field::reference: reference = fields.text(); break;
      case field::real: single = fields.real(); break;
      case field::integer: single = fields.integer(); break;
      case field::text: single = fields.text(); break;
      case field::tensor: single = wire::read_tensor(fields.bytes(), read_external_).value; break;
      case field::sparse_tensor: single = wire::read_sparse_tensor(fields.bytes(), read_external_).value; break;
      case field::graph: single = std::make_shared<const Graph>(graph(fields.bytes(), depth + 1)); break;
      case field::reals: fields.append_fixed(reals, sizeof(float)); break;
      case field::integers: fields.append_integers(integers); break;
      case field::texts: texts.push_back(fields.text()); break;
      default: break;
    }
  }
  namespace kind = wire::attribute_type;
  if (!reference.empty()) return {name, AttributeReference{reference, type}};
  if (type == kind::integers || !integers.empty()) return {name, std::move(integers)};
  if (type == kind::reals || !reals.empty()) return {name, floats_in(reals)};
  if (type == kind::texts || !texts.empty()) return {name, std::move(texts)};
  if (single) return {name, std::move(single)};
  // A writer may leave out a zero.
  if (type == kind::integer) return {name, int64_t{0}};
  if (type == kind::real) return {name, 0.0F};
  if (type == kind::text) return {name, std::string()};
  return {name, std::nullopt};
}

Node ModelReader::node(std::string_view message, int depth) {
  Node node;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case wire::node::input: node.inputs.push_back(fields.text()); break;
      case wire::node::output: node.outputs.push_back(fields.text()); break;
      case wire::node::name: node.name = fields.text(); break;
      case wire::node::op_type: node.op_type = fields.text(); break;
      case wire::node::domain: node.domain = canonical_domain(fields.bytes()); break;
      case wire::node::overload: node.overload = fields.text(); break;
      case wire::node::attribute: {
        auto [name, value] = attribute(fields.bytes(), depth);
        if (value) node.attributes[name == "sparse_value" ? "value" : name] = std::move(*value);
        break;
      }
      default: break;
    }
  }
  return node;
}

Graph ModelReader::graph(std::string_view message, int depth) {
  if (depth > max_nesting) {
    fail(Code::unsupported, Remedy{"flatten the model's control flow"}, "subgraphs are nested more than {} deep",
         max_nesting);
  }
  Graph graph;
  for (Fields fields(message); fields.next();) {
    if (is_outline_ && fields.number() != wire::graph::node) {
      if (fields.number() == wire::graph::output) graph.outputs.push_back({name_in_value_info(fields.bytes())});
      continue;
    }
    switch (fields.number()) {
      case wire::graph::name: graph.name = fields.text(); break;
      case wire::graph::node: graph.nodes.push_back(node(fields.bytes(), depth)); break;
      case wire::graph::input: graph.inputs.push_back(read_value_info(fields.bytes(), "input", depth == 0)); break;
      case wire::graph::output: graph.outputs.push_back(read_value_info(fields.bytes(), "output", depth == 0)); break;
      case wire::graph::initializer:
        graph.initializers.push_back(wire::read_tensor(fields.bytes(), read_external_));
        break;
      case wire::graph::sparse_initializer:
        graph.initializers.push_back(wire::read_sparse_tensor(fields.bytes(), read_external_));
        break;
      default: break;
    }
  }
  return graph;
}

Function ModelReader::function(std::string_view message) {
  Function function;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case wire::function::name: function.name = fields.text(); break;
      case wire::function::domain: function.domain = canonical_domain(fields.bytes()); break;
      case wire::function::overload: function.overload = fields.text(); break;
      case wire::function::input: function.inputs.push_back(fields.text()); break;
      case wire::function::output: function.outputs.push_back(fields.text()); break;
      case wire::function::attribute: function.attributes.try_emplace(fields.text()); break;
      case wire::function::attribute_with_default: function.attributes.insert(attribute(fields.bytes(), 0)); break;
      case wire::function::node: function.nodes.push_back(node(fields.bytes(), 0)); break;
      case wire::function::opset: read_opset(fields.bytes(), function.opsets); break;
      default: break;
    }
  }
  return function;
}

Model ModelReader::model(std::string_view message) {
  Model model;
  bool has_graph = false;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case wire::model::ir_version: model.ir_version = fields.integer(); break;
      case wire::model::producer: model.producer = fields.text(); break;
      case wire::model::opset: read_opset(fields.bytes(), model.opsets); break;
      case wire::model::metadata: model.metadata.insert(wire::read_entry(fields.bytes())); break;
      case wire::model::function: model.functions.push_back(function(fields.bytes())); break;
      case wire::model::graph:
        model.graph = graph(fields.bytes(), 0);
        has_graph = true;
        break;
      default: break;
    }
  }
  if (!has_graph) {
    refuse_other_format(message);
    fail(Code::invalid_model, Remedy{"check that it is the right file, and whole"},
         "it holds no graph, so it is truncated or not an ONNX model");
  }
  return model;
}

Model read_with(ModelReader reader, std::string_view bytes) {
  const Remedy again{"copy, download or export the model again"};
  try {
    return reader.model(bytes);
  } catch (const protozero::end_of_buffer_exception&) {
    refuse_other_format(bytes);
    fail(Code::invalid_model, again, "it is truncated or corrupt: a field runs past the end of its {} bytes",
         bytes.size());
  } catch (const protozero::exception&) {
    refuse_other_format(bytes);
    fail(Code::invalid_model, again, "it is corrupt, or not an ONNX model");
  }
}

}  // namespace

Model read_model(std::string_view bytes, const ExternalReader& read_external) {
  return read_with({read_external, false}, bytes);
}

Model read_outline(std::string_view bytes) {
  return read_with({{}, true}, bytes);
}

}  // namespace ingot::onnx
