#include "passes/underflow_watch.h"

#include <utility>

#include "graph/inspect.h"
#include "passes/match.h"
#include "passes/underflow.h"

namespace ingot::passes {

UnderflowWatch::UnderflowWatch(const Graph& graph) {
  find_owners(graph);
}

void UnderflowWatch::find_owners(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    for (const Graph* subgraph : subgraphs_of(node.op)) {
      for (const Value input : subgraph->inputs()) owners_[input] = &node;
      find_owners(*subgraph);
    }
  }
}

void UnderflowWatch::see_value(Value value, const Tensor& known) {
  const Value source = before_movement(value);
  const bool may_be_weights = source.as<op::Constant>() || owners_.contains(source);
  if (may_be_weights && std::exchange(last_seen_[value], known).raw_data() == known.raw_data()) return;
  if (!tiny_.contains(value) && has_tiny_elements(known)) tiny_.insert(value);
}

std::optional<Tensor> UnderflowWatch::spoilt(Value input, const Tensor& known) const {
  const auto shadow = shadows_.find(before_movement(input));
  if (shadow != shadows_.end() && shadow->second.exact.raw_data() == known.raw_data()) {
    return with_underflow(shadow->second.spoilt);
  }
  return tiny_.contains(input) ? std::optional(with_underflow(known)) : std::nullopt;
}

void UnderflowWatch::see_computation(const rehearsal::Computation& computation) {
  const Node& node = computation.node;
  std::vector<rehearsal::Swatch> inputs(computation.inputs.begin(), computation.inputs.end());
  Values suspects;
  for (size_t at = 0; at < inputs.size(); ++at) {
    const std::optional<Tensor> known = spoilt(node.inputs[at], inputs[at].known());
    if (!known) continue;
    inputs[at] = inputs[at].with_known(*known);
    suspects.push_back(node.inputs[at]);
  }
  if (suspects.empty()) return;
  const Tensor& exact = computation.result;
  const Tensor result = computation.again(inputs);
  const Damage damage = damage_to(result, exact);
  if (damage == Damage::overall && !is_faint(exact)) {
    blamed_.insert(blamed_.end(), suspects.begin(), suspects.end());
  } else if (damage != Damage::none && exact.type() == DataType::float32) {
    shadows_[node.output()] = {exact, result};
  }
}

void UnderflowWatch::see_output(Value value, const Tensor& sample) {
  if (!has_tiny_elements(sample) || damage_to(with_underflow(sample), sample) != Damage::overall) return;
  tiny_.insert(value);
  blamed_.push_back(value);
}

/// Tiny elements that matter must survive all the way from where they were made.
Values UnderflowWatch::find_culprits() {
  Values culprits;
  std::set<Value, ValueLess> visited;
  for (Values pending = blamed_; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (!visited.insert(value).second) continue;
    if (tiny_.contains(value)) {
      culprits.push_back(value);
    } else if (!shadows_.contains(before_movement(value))) {
      continue;
    }
    const auto owner = owners_.find(value);
    const Node& maker = owner == owners_.end() ? value.node() : *owner->second;
    pending.insert(pending.end(), maker.inputs.begin(), maker.inputs.end());
    for (const Graph* subgraph : subgraphs_of(maker.op)) {
      for (const Output& output : subgraph->outputs()) pending.push_back(output.value);
    }
  }
  return culprits;
}

}  // namespace ingot::passes
