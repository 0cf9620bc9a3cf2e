#include "passes/analysis.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "graph/inspect.h"

namespace ingot::passes {
namespace {

bool mentions_size(std::span<const Expr> exprs) {
  bool found = false;
  for (const Expr& e : exprs) for_each_variable(e, [&](const Atom& atom) { found |= atom.kind == Atom::Kind::size; });
  return found;
}

/// Whether the node's results follow from its inputs alone.
bool is_self_contained(const Node& node) {
  const auto is_static = [](const Type& type) { return static_shape(type.shape).has_value(); };
  if (!node.defines.empty() || !std::ranges::all_of(node.outputs, is_static)) return false;
  if (std::holds_alternative<op::Unpack>(node.op)) return false;  // So that no pass folds or rescales packed weights.
  if (const auto* iota = std::get_if<op::Iota>(&node.op)) return !mentions_size({&iota->value, 1});
  if (const auto* reindex = std::get_if<op::Reindex>(&node.op)) {
    return !mentions_size(reindex->source) && !mentions_size(reindex->guards);
  }
  if (const auto* gather = std::get_if<op::Gather>(&node.op)) return !mentions_size(gather->source);
  if (const auto* scatter = std::get_if<op::Scatter>(&node.op)) return !mentions_size(scatter->target);
  if (const auto* conv = std::get_if<op::Conv>(&node.op)) {
    return !mentions_size(conv->pads_begin) && !mentions_size(conv->pads_end);
  }
  return !std::holds_alternative<op::Input>(node.op) && !std::holds_alternative<op::If>(node.op) &&
         !std::holds_alternative<op::Loop>(node.op) && !std::holds_alternative<op::Plugin>(node.op);
}

bool only_maxima_read(Value value, const Uses& uses) {
  return std::ranges::all_of(uses.readers(value), [](const Node* reader) {
    const auto* reduce = std::get_if<op::Reduce>(&reader->op);
    return reduce != nullptr && reduce->reduction == Reduction::max;
  });
}

bool is_non_negative(Value value, const ValueSet& known, const Uses& uses) {
  const Values& inputs = value.node().inputs;
  const auto is_known = [&](Value input) { return known.contains(input); };
  if (const std::optional<Scalar> number = uniform_value(value)) return number->real() >= 0;
  if (value.element() == DataType::boolean) return true;
  if (const Epilogue* epilogue = epilogue_in(value.node().op)) {
    const Activation& activation = epilogue->activation;
    const bool is_floored =
        activation.kind == Activation::Kind::relu || activation.kind == Activation::Kind::sigmoid ||
        (activation.kind == Activation::Kind::clip && activation.alpha >= 0 && activation.beta >= 0);
    return is_floored && (epilogue->residual != Epilogue::Residual::after_activation || is_known(inputs.back()));
  }
  if (const auto* reindex = value.as<op::Reindex>()) {
    const double fill = reindex->guards.empty() ? 0 : reindex->fill.real();
    return is_known(inputs[0]) && (fill >= 0 || (std::isinf(fill) && only_maxima_read(value, uses)));
  }
  if (value.as<op::Gather>() || value.as<op::Reduce>()) return is_known(inputs[0]);
  if (value.as<op::Concat>()) return std::ranges::all_of(inputs, is_known);
  const auto* map = value.as<op::Map>();
  if (map == nullptr || !is_float(value.element())) return value.as<op::Softmax>() != nullptr;
  switch (map->function) {
    case Function::relu:
    case Function::abs:
    case Function::exp:
    case Function::sigmoid: return true;
    case Function::max: return std::ranges::any_of(inputs, is_known);
    case Function::mul: return inputs[0] == inputs[1] || std::ranges::all_of(inputs, is_known);
    case Function::select:
    case Function::min:
    case Function::add:
    case Function::sqrt:
    case Function::log1p:
    case Function::div:
    case Function::cast: return std::ranges::all_of(inputs, is_known);
    default: return false;
  }
}

}  // namespace

bool is_heavy(const Node& node) {
  return std::holds_alternative<op::Conv>(node.op) || std::holds_alternative<op::MatMul>(node.op) ||
         std::holds_alternative<op::Attention>(node.op) || std::holds_alternative<op::CachedAttention>(node.op);
}

ValueSet constant_values(const Graph& graph) {
  ValueSet constants(graph);
  for (const Node& node : graph.nodes()) {
    if (!std::ranges::all_of(node.inputs, [&](Value input) { return constants.contains(input); })) continue;
    if (!is_self_contained(node)) continue;
    for (int slot = 0; slot < node.outputs.size(); ++slot) constants.insert(node.output(slot));
  }
  return constants;
}

ValueSet non_negative_values(const Graph& graph) {
  ValueSet known(graph);
  for (const Node& node : graph.nodes()) {
    if (node.outputs.size() == 1 && is_non_negative(node.output(), known, graph.uses())) known.insert(node.output());
  }
  return known;
}

Values moved_inputs(Value value) {
  if (value.as<op::Concat>()) return value.node().inputs;
  const auto* reduce = value.as<op::Reduce>();
  const bool picks = reduce != nullptr && (reduce->reduction == Reduction::max || reduce->reduction == Reduction::min);
  return picks || value.as<op::Reindex>() || value.as<op::Gather>() ? Values{value.input(0)} : Values{};
}

bool is_discontinuous(const Node& node, int input) {
  if (!is_float(node.inputs[input].element())) return false;
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map == nullptr) {
    return std::holds_alternative<op::TopK>(node.op) || std::holds_alternative<op::NonMaxSuppression>(node.op) ||
           std::holds_alternative<op::If>(node.op) || std::holds_alternative<op::Loop>(node.op);
  }
  switch (map->function) {
    case Function::floor:
    case Function::ceil:
    case Function::round:
    case Function::sign:
    case Function::mod:
    case Function::fmod:
    case Function::bitcast: return true;
    default: return !is_float(node.outputs[0].element);  // Comparisons, and casts to integers.
  }
}

ValueSet values_feeding(const Graph& graph, const std::function<bool(const Node&, int)>& is_picked) {
  ValueSet feeding(graph);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const bool passes_on = !is_heavy(*node) && !node->outputs.empty() && feeding.contains(node->output());
    for (int input = 0; input < node->inputs.size(); ++input) {
      if (passes_on || is_picked(*node, input)) feeding.insert(node->inputs[input]);
    }
  }
  return feeding;
}

Value owned_before_reshape(Value value, const Uses& uses) {
  if (!uses.sole_reader(value)) return {};
  return is_reshape(value) && uses.sole_reader(value.input(0)) ? value.input(0) : value;
}

}  // namespace ingot::passes
