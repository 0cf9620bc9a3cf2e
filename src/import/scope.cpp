#include "import/scope.h"

#include "base/shape.h"
#include "base/text.h"
#include "import/array/coded.h"
#include "import/order.h"
#include "import/plugins.h"

namespace ingot::frontend {
namespace {

constexpr int deepest_scope = 64;
constexpr int highest_rank = 32;
/// Functions and unrolled loops let a small file stand for any number of nodes.
constexpr int64_t most_imported_nodes = 2'000'000;

void refuse_oversized(const Array& x) {
  Shape least;
  for (const Expr& dim : x.shape()) least.push_back(std::max<int64_t>(dim.range().min, 0));
  byte_count(x.type(), least);
}

void refuse_coded(const Items& items, std::string_view what) {
  for (const Item& item : items) {
    if (!item.tensor || !is_coded(item.tensor.model_type())) continue;
    fail(Code::unsupported, Remedy{"cast it to a wider type first"}, "{} cannot be {}", what,
         to_string(item.tensor.model_type()));
  }
}

}  // namespace

Scope Scope::nested() const {
  if (depth_ >= deepest_scope) {
    fail(Code::unsupported, Remedy{"check that no function calls itself"},
         "functions and subgraphs are nested more than {} deep", deepest_scope);
  }
  Scope scope(shared_);
  scope.opset_ = opset_;
  scope.parent_ = this;
  scope.call_attributes_ = call_attributes_;
  scope.call_ = call_;
  scope.depth_ = depth_ + 1;
  return scope;
}

void Scope::bind(const std::string& name, Item item) {
  if (item.tensor && item.tensor.rank() > highest_rank) {
    fail(Code::unsupported, Remedy{"merge some of its axes"}, "{} has {} axes, and the limit is {}", quote(name),
         item.tensor.rank(), highest_rank);
  }
  items_[name] = std::move(item);
}

const Item* Scope::find(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
    if (const Item* item = scope->items_.find(name)) return item;
  }
  return nullptr;
}

const onnx::Attribute* Scope::find_attribute(const onnx::Node& node, const std::string& name) const {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end()) return nullptr;
  const auto* reference = std::get_if<onnx::AttributeReference>(&found->second);
  if (reference == nullptr) return &found->second;
  if (call_attributes_ == nullptr)
    fail_validation("the attribute {} refers to a call, outside any function", quote(name));
  const auto given = call_attributes_->find(reference->name);
  return given == call_attributes_->end() ? nullptr : given->second;
}

Items Scope::run(const onnx::Graph& graph) {
  for (const auto& [name, value] : graph.initializers) {
    if (items_.find(name) == nullptr) bind(name, emitter().constant(value));
  }
  Body body = {.outputs = names_of(graph.outputs)};
  body.nodes = topological_order(graph.nodes, body.outputs);
  return run_body(body, 0);
}

Items Scope::run_subgraph(const onnx::Graph& graph, const Items& arguments) {
  if (arguments.size() > graph.inputs.size()) {
    fail_validation("its subgraph takes {} inputs, not {}", graph.inputs.size(), arguments.size());
  }
  Scope inner = nested();
  for (size_t i = 0; i < arguments.size(); ++i) inner.bind(graph.inputs[i].name, arguments[i]);
  Items results = inner.run(graph);
  refuse_coded(results, "a subgraph's output");
  return results;
}

Items Scope::run_rest(const Items& outputs) {
  Scope rest = nested();
  rest.bind_outputs(*body_->nodes[position_], outputs);
  return rest.run_body(*body_, position_ + 1);
}

Items Scope::run_body(const Body& body, size_t first) {
  const Origin enclosing = emitter().builder().origin();
  body_ = &body;
  std::optional<Items> outputs;
  for (position_ = first; position_ < body.nodes.size() && !outputs; ++position_) {
    const onnx::Node& node = *body.nodes[position_];
    try {
      emitter().builder().set_origin(Origin({node_label(node, call_)}));
      outputs = import_node(node);
    } catch (const std::exception&) {
      throw placed_error(node);
    }
  }
  emitter().builder().set_origin(enclosing);
  body_ = nullptr;
  if (outputs) return *std::move(outputs);
  Items named;
  for (const std::string& name : body.outputs) {
    const Item* item = find(name);
    if (item == nullptr) {
      throw Error(Code::invalid_model, "no input, initializer or node provides it", "output " + quote(name),
                  "check the name");
    }
    named.push_back(*item);
  }
  return named;
}

std::optional<Items> Scope::import_node(const onnx::Node& node) {
  if (++shared_.imported_nodes > most_imported_nodes) {
    fail(Code::unsupported, Remedy{"simplify its functions and control flow"},
         "the model expands to more than {} nodes", most_imported_nodes);
  }
  Items inputs;
  for (const std::string& name : node.inputs) {
    const Item* item = name.empty() ? nullptr : find(name);
    if (item == nullptr && !name.empty()) {
      fail(Code::invalid_model, Remedy{"check the name"}, "no input, initializer or node provides {}", quote(name));
    }
    inputs.push_back(item != nullptr ? *item : Item());
  }
  if (const onnx::Function* function = shared_.operators.find_function(node)) {
    bind_outputs(node, call_function(*function, node, inputs));
    return std::nullopt;
  }
  if (const auto plugin = shared_.operators.find_plugin(node)) {
    refuse_coded(inputs, "its input");
    bind_outputs(node, import_plugin(*this, node, inputs, plugin));
    return std::nullopt;
  }
  std::optional<DataType> moved_type;
  if (!only_moves(node.op_type)) {
    if (!reads_coded_types(node.op_type)) refuse_coded(inputs, "its input");
  } else if (!inputs.empty() && inputs[0].tensor) {
    moved_type = inputs[0].tensor.model_type();
  }
  const Operator* op = shared_.operators.find_operator(node, opset_);
  if (op == nullptr) fail(Code::unsupported, "the operator is not supported in opset {}", opset_);
  NodeContext call(*this, node, std::move(inputs), opset_);
  Outputs outputs = op->import(call);
  if (call.took_over_rest()) return std::move(outputs.items);
  if (moved_type) {
    for (Item& output : outputs.items) output.tensor = output.tensor.as_model_type(*moved_type);
  }
  bind_outputs(node, outputs.items);
  return std::nullopt;
}

Items Scope::call_function(const onnx::Function& function, const onnx::Node& node, const Items& arguments) const {
  for (size_t i = function.inputs.size(); i < arguments.size(); ++i) {
    if (arguments[i].is_present()) fail_validation("the function takes only {} inputs", function.inputs.size());
  }
  Attributes attributes;
  for (const auto& [name, preset] : function.attributes) {
    if (preset) attributes[name] = &*preset;
  }
  for (const auto& [name, unresolved] : node.attributes) {
    if (const onnx::Attribute* given = find_attribute(node, name)) attributes[name] = given;
  }
  Scope inner = nested();
  inner.parent_ = nullptr;
  inner.opset_ = shared_.operators.opset_of(&function);
  inner.call_attributes_ = &attributes;
  if (call_ == nullptr) inner.call_ = &node;
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    inner.bind(function.inputs[i], i < arguments.size() ? arguments[i] : Item());
  }
  return inner.run_body({topological_order(function.nodes, function.outputs), function.outputs}, 0);
}

void Scope::bind_outputs(const onnx::Node& node, const Items& outputs) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= outputs.size())
      fail_validation("it has {} outputs here, but names {}", outputs.size(), node.outputs.size());
    Item item = outputs[i];
    if (item.tensor) {
      refuse_oversized(item.tensor);
      item.tensor = emitter().simplified(item.tensor);
    }
    bind(node.outputs[i], std::move(item));
  }
}

Error Scope::placed_error(const onnx::Node& node) const {
  const std::string place = "node " + node_label(node, call_);
  Error error = current_error(place);
  if (error.place() != place || error.code() != Code::invalid_model || !error.remedy().empty()) return error;
  std::vector<std::string> shapes;
  for (const std::string& name : node.inputs) {
    const Item* item = find(name);
    if (item != nullptr && item->tensor && shapes.size() < 8) {
      shapes.push_back(fmt::format("{} is {}", quote(name), shape_text(item->tensor.shape())));
    }
  }
  return {error.code(), error.cause() + (shapes.empty() ? "" : ": " + join(shapes, ", ")), place,
          "check the model, and any shapes given for its inputs"};
}

}  // namespace ingot::frontend
