#include "api/editor.h"

#include <algorithm>

#include "base/io/bytes.h"
#include "base/shape.h"
#include "base/text.h"
#include "engine/signature.h"
#include "import/order.h"
#include "network/schemas.h"
#include "plugin/attributes.h"
#include "plugin/matching.h"

namespace ingot {
namespace {

/// Runs the checks on a node. The importer's `invalid_model` becomes `invalid_argument`: the call is at fault.
void at_node(const onnx::Node& node, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    const Error error = current_error("node " + frontend::node_label(node));
    if (error.code() != Code::invalid_model) throw Error(error);
    throw Error(Code::invalid_argument, error.cause(), error.place(), "correct the call");
  }
}

bool contradicts(const onnx::ValueInfo& declared, const Type& type) {
  if (declared.type != type.element || declared.shape->size() != type.shape.size()) return true;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    const std::optional<int64_t> size = (*declared.shape)[axis].size;
    if (size && type.shape[axis].constant().value_or(*size) != *size) return true;
  }
  return false;
}

/// Objects of one class may differ in their attributes, which their nodes keep.
bool has_same_code(const PluginDefinition& a, const PluginDefinition& b) {
  if (a.function || b.function) return &a == &b;
  return a.code.infer_outputs == b.code.infer_outputs && a.code.run_cpu == b.code.run_cpu &&
         a.code.run_cuda == b.code.run_cuda;
}

}  // namespace

Tensor private_copy(const Tensor& tensor) {
  return Bytes::copy_of(tensor.raw_data(), tensor.byte_count()).to_tensor(tensor.type(), tensor.shape());
}

Editor::Editor(onnx::Model model, std::shared_ptr<Editor> outer)
    : model_(std::move(model)),
      plugins_(outer ? outer->plugins_ : std::vector<Plugin>()),
      outer_(std::move(outer)),
      names_made_(outer_ ? outer_->names_made_ : std::make_shared<int64_t>()) {
  for (const onnx::ValueInfo& output : model_.graph.outputs) output_names_.insert(output.name);
}

int64_t Editor::opset() const {
  const auto found = model_.opsets.find("");
  return found == model_.opsets.end() ? frontend::latest_opset : found->second;
}

std::unique_ptr<frontend::LiveImport> Editor::import_anew() {
  return std::make_unique<frontend::LiveImport>(model_, plugins_, [this](const std::string& name) {
    if (!outer_) fail(Code::invalid_model, "no input, initializer or node provides it");
    const std::lock_guard lock(outer_->mutex_);
    return frontend::LiveImport::Outer{to_onnx(describe(name, outer_->values().type_of(name))),
                                       outer_->values().constant(name)};
  });
}

frontend::LiveImport& Editor::values() {
  if (values_) return *values_;
  for (size_t at = 0; at < model_.graph.nodes.size(); ++at) named_nodes_.emplace(model_.graph.nodes[at].name, at);
  values_ = import_anew();
  return *values_;
}

bool Editor::is_visible(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return values().defines(name) || (outer_ && outer_->is_visible(name));
}

void Editor::expect_new(const std::string& name) {
  if (name.empty()) fail(Code::invalid_argument, Remedy{"give it one"}, "a value has no name");
  if (!is_visible(name)) return;
  fail(Code::invalid_argument, Remedy{"choose another name"}, "the network already has a value {}", quote(name));
}

void Editor::expect_visible(const std::string& name) {
  if (is_visible(name)) return;
  fail(Code::invalid_argument, Remedy{"add it first"}, "the network has no value {}", quote(name));
}

TensorInfo Editor::info(const std::string& value) {
  const std::lock_guard lock(mutex_);
  expect_visible(value);
  if (const Error* why = values().failure(value)) {
    throw Error(why->code(), fmt::format("{}, so the type of {} is not known", why->cause(), quote(value)),
                why->place(), why->remedy());
  }
  return describe(value, values().type_of(value));
}

std::vector<onnx::ValueInfo> Editor::typed_outputs() {
  const std::lock_guard lock(mutex_);
  std::vector<onnx::ValueInfo> outputs = model_.graph.outputs;
  for (onnx::ValueInfo& output : outputs) {
    const bool is_declared = output.type && output.shape;
    if ((is_declared && !has_replacements_) || !values().is_tensor(output.name)) continue;
    const Type type = values().type_of(output.name);
    if (!is_declared || contradicts(output, type)) output = to_onnx(describe(output.name, type));
  }
  return outputs;
}

onnx::Graph Editor::finished_graph() {
  onnx::Graph graph = model_.graph;
  graph.outputs = typed_outputs();
  if (!has_replacements_) return graph;
  std::vector<std::string> all;
  for (const onnx::Node& node : graph.nodes) all.insert(all.end(), node.outputs.begin(), node.outputs.end());
  graph.nodes.clear();
  for (const onnx::Node* node : frontend::topological_order(model_.graph.nodes, all)) graph.nodes.push_back(*node);
  return graph;
}

std::string Editor::generated_name(const std::string& stem) {
  while (true) {
    std::string name = fmt::format("{}_{}", stem, ++*names_made_);
    if (!is_visible(name) && !named_nodes_.contains(name)) return name;
  }
}

void Editor::add_input(const TensorInfo& input) {
  expect_new(input.name);
  at_place("input " + quote(input.name), [&] {
    Shape least;
    for (const Dimension& dim : input.shape) least.push_back(dim.size == -1 ? 1 : dim.size);
    byte_count(input.type, least);
  });
  model_.graph.inputs.push_back(to_onnx(input));
  values().notice_additions();
}

void Editor::add_constant(const std::string& name, const Tensor& value) {
  constexpr int64_t first_with_plain_initializers = 4;
  expect_new(name);
  model_.graph.initializers.push_back({name, private_copy(value)});
  model_.ir_version = std::max(model_.ir_version, first_with_plain_initializers);
  values().notice_additions();
}

void Editor::check_signature(const onnx::Node& node) {
  for (const std::string_view input : frontend::names_read(node)) {
    if (!input.empty()) expect_visible(std::string(input));
  }
  if (std::ranges::all_of(node.outputs, &std::string::empty)) {
    fail(Code::invalid_argument, Remedy{"name one"}, "it has no output");
  }
  if (node.domain.empty() && !find_plugin(plugins_, model_, node)) onnx::check_against_schema(node, opset());
}

void Editor::add_node(onnx::Node node) {
  const auto named = std::ranges::find_if_not(node.outputs, &std::string::empty);
  if (named != node.outputs.end()) node.name = *named;
  values();
  if (named_nodes_.contains(node.name) && !node.name.empty() && !is_visible(node.name)) {
    node.name = generated_name(node.name);
  }
  at_node(node, [&] {
    check_signature(node);
    std::unordered_set<std::string_view> seen;
    for (const std::string& output : node.outputs) {
      if (output.empty()) continue;
      expect_new(output);
      if (seen.insert(output).second) continue;
      fail(Code::invalid_argument, Remedy{"choose another name"}, "it names {} twice", quote(output));
    }
    all_or_nothing([&] {
      model_.graph.nodes.push_back(node);
      named_nodes_.emplace(node.name, model_.graph.nodes.size() - 1);
      values().notice_additions();
      values().check(node);
    });
  });
}

size_t Editor::find_node(const std::string& name) {
  const std::optional<size_t> producer = values().producer(name);
  if (const auto found = named_nodes_.find(name); found != named_nodes_.end() && !name.empty()) return found->second;
  if (producer) return *producer;
  fail(Code::invalid_argument, Remedy{"take one from nodes()"}, "no node has the name or the output {}", quote(name));
}

void Editor::refuse_cycle(size_t position, const onnx::Node& successor) {
  // The node's current inputs cannot depend on it, so the walk stops at them.
  const std::vector<std::string_view> safe = frontend::names_read(model_.graph.nodes[position]);
  std::unordered_set<std::string_view> seen(safe.begin(), safe.end());
  for (const std::string_view input : frontend::names_read(successor)) {
    for (std::vector<std::string_view> pending = {input}; !pending.empty();) {
      const std::string_view name = pending.back();
      pending.pop_back();
      const std::optional<size_t> producer =
          seen.insert(name).second ? values().producer(std::string(name)) : std::nullopt;
      if (producer == position) {
        fail(Code::invalid_argument, Remedy{"read a value from before the node"},
             "its input {} follows from its own output", quote(input));
      }
      if (producer) std::ranges::copy(frontend::names_read(model_.graph.nodes[*producer]), std::back_inserter(pending));
    }
  }
}

void Editor::replace_node(const std::string& node, onnx::Node successor) {
  const size_t position = find_node(node);
  successor.name = model_.graph.nodes[position].name;
  successor.outputs = model_.graph.nodes[position].outputs;
  while (!successor.outputs.empty() && successor.outputs.back().empty()) successor.outputs.pop_back();
  at_node(successor, [&] {
    check_signature(successor);
    refuse_cycle(position, successor);
    if (values().replace(position, successor)) {
      model_.graph.nodes[position] = successor;
    } else {
      replace_and_check_readers(position, successor);
    }
  });
  has_replacements_ = true;
}

void Editor::replace_and_check_readers(size_t position, onnx::Node successor) {
  const std::map<size_t, Error> earlier = values().find_mistakes();
  std::swap(model_.graph.nodes[position], successor);
  try {
    auto changed = import_anew();
    for (const auto& [reader, error] : changed->find_mistakes()) {
      if (earlier.contains(reader)) continue;
      fail(Code::invalid_argument, Remedy{"give it outputs that its readers can take"}, "it would break {}: {}",
           error.place(), error.cause());
    }
    values_ = std::move(changed);
  } catch (...) {
    std::swap(model_.graph.nodes[position], successor);
    throw;
  }
}

void Editor::mark_output(onnx::ValueInfo output) {
  expect_visible(output.name);
  if (output.type && values().is_tensor(output.name) && contradicts(output, values().type_of(output.name))) {
    fail(Code::invalid_argument, Remedy{"mark it without a type"}, "the value {} is {}", quote(output.name),
         to_string(values().type_of(output.name)));
  }
  if (!values().defines(output.name)) {  // A subgraph may not return an outer value itself.
    const std::string own = generated_name("identity");
    add_node({"Identity", {output.name}, {own}});
    output.name = own;
  }
  std::vector<onnx::ValueInfo>& outputs = model_.graph.outputs;
  if (output_names_.insert(output.name).second) {
    outputs.push_back(std::move(output));
  } else if (output.type) {
    *std::ranges::find(outputs, output.name, &onnx::ValueInfo::name) = output;
  }
}

void Editor::unmark_output(const std::string& name) {
  if (output_names_.erase(name) == 0) {
    fail(Code::invalid_argument, Remedy{"take one from outputs()"}, "the network has no output {}", quote(name));
  }
  std::erase_if(model_.graph.outputs, [&](const onnx::ValueInfo& output) { return output.name == name; });
}

void Editor::use_plugin(const Plugin& plugin) {
  const PluginDefinition& definition = *PluginDefinition::of(plugin);
  if (const auto known = find_plugin(plugins_, definition.domain, definition.name, definition.version)) {
    if (has_same_code(*known, definition)) return;
    fail(Code::invalid_argument, Remedy{"give each its own name or version"}, "the network already has another {}",
         plugin_label(definition));
  }
  plugins_.push_back(plugin);
  if (values_) values_->forget_failures();
}

void Editor::direct_to(const Plugin& plugin, onnx::Node& node) {
  use_plugin(plugin);
  const PluginDefinition& definition = *PluginDefinition::of(plugin);
  node.domain = definition.domain;
  node.op_type = definition.name;
  for (const auto& preset : definition.defaults) node.attributes.emplace(preset.name, to_onnx(preset));
  for (const auto& [name, value] : node.attributes) {
    if (!definition.function || definition.function->attributes.contains(name)) continue;
    fail(Code::invalid_argument, Remedy{"correct the call"}, "{} has no attribute {}", plugin_label(definition),
         quote(name));
  }
  import_domain(node.domain, definition.version);
  if (wanted_version(model_, node) != definition.version) {
    node.attributes[version_attribute] = std::to_string(definition.version);
  }
}

void Editor::adopt_needs_of(const Editor& subgraph) {
  for (const auto& [domain, version] : subgraph.model_.opsets) {
    if (model_.opsets.emplace(domain, version).first->second == version) continue;
    fail(Code::invalid_argument, Remedy{"make it with subgraph(), just before its node"},
         "the subgraph has version {} of the domain {}, and the network version {}", version, quote(domain),
         model_.opsets.at(domain));
  }
  for (const Plugin& plugin : std::vector(subgraph.plugins_)) use_plugin(plugin);
}

void Editor::all_or_nothing(const std::function<void()>& additions) {
  onnx::Graph& graph = model_.graph;
  const size_t initializers = graph.initializers.size();
  const size_t nodes = graph.nodes.size();
  const auto plugins = std::ssize(plugins_);
  const onnx::Opsets opsets = model_.opsets;
  values();
  try {
    additions();
  } catch (...) {
    values_->forget_beyond(initializers, nodes);
    for (size_t at = nodes; at < graph.nodes.size(); ++at) named_nodes_.erase(graph.nodes[at].name);
    graph.initializers.resize(initializers);
    graph.nodes.resize(nodes);
    plugins_.erase(plugins_.begin() + plugins, plugins_.end());
    model_.opsets = opsets;
    throw;
  }
}

}  // namespace ingot
