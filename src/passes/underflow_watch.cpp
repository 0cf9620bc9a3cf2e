#include "passes/underflow_watch.h"

#include <algorithm>

#include "graph/inspect.h"
#include "passes/match.h"
#include "passes/measures.h"
#include "passes/underflow.h"

namespace ingot::passes {
namespace {

/// A value is read soon after it is made, as a rule.
constexpr size_t most_shadows = 64;

}  // namespace

UnderflowWatch::UnderflowWatch(const Graph& graph, double faint) : faint_(faint) {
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
  if (!tiny_.contains(value) && has_tiny_elements(known)) tiny_.insert(value);
}

void UnderflowWatch::keep_shadow(Value value, Shadow shadow) {
  damaged_.insert(value);
  shadowed_elements_ += shadow.exact.element_count();
  shadows_.push_back(std::move(shadow));
  while (shadows_.size() > most_shadows || (shadows_.size() > 1 && shadowed_elements_ > rehearsal::most_elements / 4)) {
    shadowed_elements_ -= shadows_.front().exact.element_count();
    shadows_.pop_front();
  }
}

void UnderflowWatch::see_computation(const rehearsal::Computation& computation) {
  const Node& node = computation.node;
  std::vector<rehearsal::Swatch> inputs(computation.inputs.begin(), computation.inputs.end());
  Values suspects;
  bool has_shadow = false;
  for (size_t at = 0; at < inputs.size(); ++at) {
    const auto is_its_own = [&](const Shadow& shadow) {
      return shadow.exact.raw_data() == inputs[at].known().raw_data();
    };
    const auto shadow = std::ranges::find_if(shadows_, is_its_own);
    if (shadow != shadows_.end())
      inputs[at] = inputs[at].with_known(shadow->spoilt.reshaped(inputs[at].known().shape()));
    has_shadow |= shadow != shadows_.end();
    // What a Gather picks from a table shows by itself whether it is tiny.
    const bool is_rounded = tiny_.contains(node.inputs[at]) && !node.output().as<op::Gather>();
    if (shadow != shadows_.end() || is_rounded) suspects.push_back(node.inputs[at]);
  }
  if (suspects.empty()) return;
  rehearsal::Miniature spoilt = has_shadow ? computation.again(inputs) : computation.miniature;
  for (size_t at = 0; at < inputs.size(); ++at) {
    Tensor& operand = spoilt.operands[at];
    const bool is_suspect = std::ranges::count(suspects, node.inputs[at]) > 0;
    if (is_suspect && operand.element_count() <= rehearsal::most_elements) operand = with_underflow(operand);
  }
  const Tensor& exact = computation.result;
  const Tensor result = spoilt.evaluate().tensors[0];
  const Damage damage = damage_to(result, exact);
  const bool is_floats = exact.type() == DataType::float32;
  if (damage == Damage::overall && !(is_floats && root_mean_square(exact) < faint_)) {
    blamed_.insert(blamed_.end(), suspects.begin(), suspects.end());
  } else if (damage != Damage::none && is_floats) {
    keep_shadow(node.output(), {exact, result});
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
    } else if (!damaged_.contains(before_movement(value))) {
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
