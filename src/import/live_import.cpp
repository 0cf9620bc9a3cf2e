#include "import/live_import.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "import/input_sizes.h"
#include "import/order.h"

namespace ingot::frontend {
namespace {

std::vector<std::string> present_names(const auto& names) {
  std::vector<std::string> present;
  for (const std::string_view name : names) {
    if (!name.empty()) present.emplace_back(name);
  }
  return present;
}

}  // namespace

LiveImport::LiveImport(const onnx::Model& model, const std::vector<Plugin>& plugins, FindOuter find_outer)
    : model_(model), find_outer_(std::move(find_outer)), operators_(model, &plugins) {
  notice_additions();
}

void LiveImport::notice_additions() {
  const onnx::Graph& graph = model_.graph;
  for (size_t& at = noticed_inputs_; at < graph.inputs.size(); ++at) {
    sources_.try_emplace(graph.inputs[at].name, Source{Source::Kind::input, at});
  }
  for (size_t& at = noticed_initializers_; at < graph.initializers.size(); ++at) {
    sources_.insert_or_assign(graph.initializers[at].name, Source{Source::Kind::initializer, at});
  }
  for (size_t& at = noticed_nodes_; at < graph.nodes.size(); ++at) {
    for (const std::string& name : present_names(graph.nodes[at].outputs)) {
      sources_.insert_or_assign(name, Source{Source::Kind::node, at});
    }
  }
}

void LiveImport::forget_beyond(size_t initializers, size_t nodes) {
  const auto forget = [&](const std::string& name) {
    sources_.erase(name);
    items_.erase(name);
    failures_.erase(name);
  };
  while (noticed_initializers_ > initializers) forget(model_.graph.initializers[--noticed_initializers_].name);
  while (noticed_nodes_ > nodes) std::ranges::for_each(model_.graph.nodes[--noticed_nodes_].outputs, forget);
}

std::optional<size_t> LiveImport::producer(const std::string& name) const {
  const auto source = sources_.find(name);
  if (source == sources_.end() || source->second.kind != Source::Kind::node) return std::nullopt;
  return source->second.position;
}

const Error* LiveImport::failure(const std::string& name) {
  settle(name);
  return items_.contains(name) ? nullptr : &failures_.at(name)->error;
}

const Array& LiveImport::tensor(const std::string& name) {
  if (const Error* error = failure(name)) throw *error;
  const Array& found = items_.at(name).tensor;
  if (!found) fail(Code::unsupported, "{} is not a tensor", quote(name));
  return found;
}

Type LiveImport::type_of(const std::string& name) {
  const Array& x = tensor(name);
  return {x.model_type(), x.shape()};
}

std::optional<Tensor> LiveImport::constant(const std::string& name) {
  return emitter_.find_constant(tensor(name));
}

void LiveImport::check(const onnx::Node& node) {
  const std::vector<std::string> outputs = present_names(node.outputs);
  record(outputs, import_checked(node, producer(outputs.at(0))));
}

bool LiveImport::replace(size_t position, const onnx::Node& successor) {
  const std::vector<std::string> outputs = present_names(successor.outputs);
  const Outcome outcome = import_checked(successor, position);
  if (failure(outputs.at(0)) != nullptr) {
    // Nothing downstream of it was imported, and all of that may share its failure.
    const std::shared_ptr<Failure> old = failures_.at(outputs[0]);
    const auto* same = std::get_if<std::shared_ptr<Failure>>(&outcome);
    old->is_outdated = same == nullptr || *same != old;
    record(outputs, outcome);
    return true;
  }
  const auto* items = std::get_if<Items>(&outcome);
  for (size_t at = 0; items != nullptr && at < outputs.size(); ++at) {
    const Item& before = items_.at(outputs[at]);
    const Item& after = (*items)[at];
    if (!is_opaque(before) || !is_opaque(after) || before.tensor.type() != after.tensor.type() ||
        before.tensor.shape() != after.tensor.shape()) {
      return false;
    }
  }
  return items != nullptr;
}

std::map<size_t, Error> LiveImport::find_mistakes() {
  std::map<size_t, Error> mistakes;
  for (const onnx::Node& node : model_.graph.nodes) {
    for (const std::string& name : present_names(node.outputs)) {
      if (failure(name) == nullptr) continue;
      const Failure& found = *failures_.at(name);
      if (found.is_mistake && found.node) mistakes.emplace(*found.node, found.error);
    }
  }
  return mistakes;
}

/// Whether nothing is known of it but its type.
bool LiveImport::is_opaque(const Item& item) {
  const auto is_unknown = [](const SymbolicElement& element) { return std::holds_alternative<Unknown>(element); };
  return item.tensor && !emitter_.find_constant(item.tensor) &&
         std::ranges::all_of(emitter_.elements(item.tensor), is_unknown);
}

bool LiveImport::is_settled(const std::string& name) const {
  const auto failed = failures_.find(name);
  return items_.contains(name) || (failed != failures_.end() && !failed->second->is_outdated);
}

void LiveImport::settle(const std::string& name) {
  std::unordered_set<size_t> opened;
  for (std::vector<std::string> pending = {name}; !pending.empty();) {
    const std::string next = pending.back();
    const std::optional<size_t> position = producer(next);
    if (is_settled(next)) {
      pending.pop_back();
    } else if (!position) {
      record({next}, import_leaf(next));
    } else if (const onnx::Node& node = model_.graph.nodes[*position]; opened.insert(*position).second) {
      std::ranges::move(present_names(names_read(node)), std::back_inserter(pending));
    } else {
      record(present_names(node.outputs), import_node(node, position));
    }
  }
}

void LiveImport::record(const std::vector<std::string>& names, const Outcome& outcome) {
  for (size_t at = 0; at < names.size(); ++at) {
    if (const auto* items = std::get_if<Items>(&outcome)) {
      items_.insert_or_assign(names[at], items->at(at));
    } else {
      failures_.insert_or_assign(names[at], std::get<std::shared_ptr<Failure>>(outcome));
    }
  }
}

LiveImport::Outcome LiveImport::import_leaf(const std::string& name) {
  emitter_.builder().set_origin({});
  try {
    const auto source = sources_.find(name);
    if (source == sources_.end()) {
      const Outer outer = find_outer_(name);
      return Items{outer.constant ? emitter_.constant(*outer.constant) : declare_input(outer.info)};
    }
    const size_t position = source->second.position;
    if (source->second.kind == Source::Kind::input) return Items{declare_input(model_.graph.inputs[position])};
    Scope::Shared shared = {emitter_, operators_};
    return Scope(shared).run({.outputs = {{name}}, .initializers = {model_.graph.initializers[position]}});
  } catch (const Error&) {
    return std::make_shared<Failure>(Failure{current_error("value " + quote(name))});
  }
}

Array LiveImport::declare_input(const onnx::ValueInfo& input) {
  if (!input.type || !input.shape) fail(Code::unsupported, "the model does not tell its type and rank");
  Type type = {*input.type, {}};
  for (const onnx::Dimension& dimension : *input.shape) {
    if (dimension.size) {
      type.shape.emplace_back(*dimension.size);
      continue;
    }
    const std::string name = size_name(input, type.shape.size(), dimension);
    // From 1, so that what would fit only an empty tensor counts as a mistake.
    if (!named_sizes_.contains(name)) named_sizes_.emplace(name, emitter_.new_size(name, {1, any_size.max}, 1));
    type.shape.push_back(named_sizes_.at(name));
  }
  return emitter_.wrap(emitter_.builder().input(input.name, type));
}

LiveImport::Outcome LiveImport::import_node(const onnx::Node& node, std::optional<size_t> position) {
  const std::string place = "node " + node_label(node);
  const std::vector<std::string> inputs = present_names(names_read(node));
  onnx::Graph alone = {.nodes = {node}};
  for (const std::string& name : present_names(node.outputs)) alone.outputs.push_back({name});
  try {
    Scope::Shared shared = {emitter_, operators_};
    Scope scope(shared);
    for (const std::string& name : inputs) {
      if (!is_settled(name)) fail(Code::invalid_model, "it is part of a cycle");
      if (!items_.contains(name)) return failures_.at(name);
      scope.bind(name, items_.at(name));
    }
    return scope.run(alone);
  } catch (const InputsNeeded& needed) {
    const Error error(Code::unsupported, "it depends on the values of " + join(needed.names, ", ", quote), place);
    return std::make_shared<Failure>(Failure{error, position});
  } catch (const Error& error) {
    // Fixed shapes or later nodes may still make an unsupported node importable, so that is not a mistake.
    return std::make_shared<Failure>(Failure{current_error(place), position, error.code() != Code::unsupported});
  }
}

LiveImport::Outcome LiveImport::import_checked(const onnx::Node& node, std::optional<size_t> position) {
  if (!operators_.supports(node)) {
    fail(Code::unsupported, Remedy{"see docs/operators.md, or give a plugin"}, "Ingot does not support the operator");
  }
  bool inherits_failure = false;
  for (const std::string& name : present_names(names_read(node))) inherits_failure |= failure(name) != nullptr;
  Outcome outcome = import_node(node, position);
  const auto* failed = std::get_if<std::shared_ptr<Failure>>(&outcome);
  if (failed != nullptr && !inherits_failure && (*failed)->is_mistake) throw(*failed)->error;
  return outcome;
}

}  // namespace ingot::frontend
