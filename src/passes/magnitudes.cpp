#include "passes/magnitudes.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "passes/match.h"
#include "passes/measures.h"

namespace ingot::passes {
namespace {

/// A loop's body may be estimated twice, so the work doubles with each loop around it.
constexpr int most_loops_followed = 3;
/// A carried value that grows by more on one trip is taken to have no bound.
constexpr double most_steady_growth = 1.01;

Estimate of_number(double number) {
  const double magnitude = std::isfinite(number) ? std::abs(number) : 0;
  return {magnitude, Footing::constant, magnitude};
}

Estimate of_constant(Value value) {
  if (value.element() == DataType::float32) return of_number(largest_element(value.as<op::Constant>()->value));
  const std::optional<double> number = uniform_number(value);
  return number ? of_number(*number) : Estimate{ordinary_magnitude, Footing::constant};
}

/// What the trips of a loop start from: a state of zeros soon holds activations.
Estimate as_first_state(const Estimate& initial) {
  return {std::max(initial.magnitude, ordinary_magnitude), Footing::layer};
}

}  // namespace

Magnitudes::Magnitudes(const Graph& graph, std::span<const Estimate> inputs, int loops)
    : uses_(graph.uses()),
      loops_(loops),
      kinship_(graph),
      non_negative_(non_negative_values(graph)),
      estimates_(graph.value_count()) {
  for (size_t k = 0; k < graph.inputs().size(); ++k) {
    estimates_[graph.inputs()[k].id()] = inputs.empty() ? Estimate{ordinary_magnitude, Footing::input} : inputs[k];
  }
  for (const Node& node : graph.nodes()) {
    if (const auto* branches = std::get_if<op::If>(&node.op)) {
      estimate_branches(node, *branches);
    } else if (const auto* loop = std::get_if<op::Loop>(&node.op)) {
      estimate_loop(node, *loop);
    } else if (!node.outputs.empty()) {
      Estimate first = estimate(node.output());
      first.magnitude = std::min(first.magnitude, unbounded_magnitude);
      first.quiet_magnitude = std::min(first.quiet_magnitude, unbounded_magnitude);
      estimates_[node.output().id()] = first;
    }
  }
}

Magnitudes Magnitudes::inside(const Node& node, const Graph& subgraph) const {
  return Magnitudes(subgraph, subgraph_inputs_.at(&node), loops_ + (std::holds_alternative<op::Loop>(node.op) ? 1 : 0));
}

Estimate Magnitudes::any_input(Value value) const {
  Estimate any = of_number(0);
  for (const Value input : value.node().inputs) {
    if (is_float(input.element()) || input.element() == value.element()) any = either(any, (*this)[input]);
  }
  return any;
}

Estimate Magnitudes::estimate(Value value) const {
  if (value.element() == DataType::boolean) return {1, Footing::bounded};
  if (value.as<op::Input>()) return (*this)[value];
  if (value.as<op::Constant>()) return of_constant(value);
  if (value.as<op::Map>()) return estimate_map(value);
  if (value.as<op::Attention>()) return (*this)[value.input(2)];
  if (is_heavy(value.node())) return estimate_layer(value);
  if (value.as<op::Softmax>()) return {1, Footing::bounded};
  if (value.as<op::Normalize>()) return {standardized_magnitude, Footing::normalized};
  if (const auto* reindex = value.as<op::Reindex>()) {
    return either((*this)[value.input(0)], of_number(reindex->guards.empty() ? 0 : reindex->fill.real()));
  }
  if (value.as<op::Gather>()) return either((*this)[value.input(0)], {0, Footing::bounded, 0});
  if (const auto* reduce = value.as<op::Reduce>()) return estimate_reduction(value, reduce->reduction, reduce->axes);
  if (const auto* scan = value.as<op::Scan>()) return estimate_reduction(value, scan->reduction, {scan->axis});
  if (value.as<op::Dequantize>()) {
    const double steps = std::min(highest_of(value.input(0).element()).real(), largest_float16);
    const Estimate scaled = times((*this)[value.input(1)], steps);
    const bool is_weight = (*this)[value.input(0)].footing == Footing::constant;
    return {scaled.magnitude, is_weight ? scaled.footing : Footing::layer, scaled.quiet_magnitude};
  }
  if (value.as<op::Iota>()) return {ordinary_magnitude, Footing::bounded};
  if (value.as<op::Quantize>() || value.as<op::Plugin>() || value.as<op::Reinterpret>()) return {};
  Estimate any = any_input(value);
  const auto* scatter = value.as<op::Scatter>();
  if (scatter != nullptr && scatter->combine == Reduction::product) any.magnitude = unbounded_magnitude;
  return any;
}

Estimate Magnitudes::estimate_reduction(Value value, Reduction reduction, const Axes& axes) const {
  const Value x = value.input(0);
  // A long product of fractions underflows.
  if (reduction == Reduction::product) return {unbounded_magnitude};
  return reduction == Reduction::sum ? times((*this)[x], most_elements(x.shape(), axes)) : (*this)[x];
}

void Magnitudes::estimate_branches(const Node& node, const op::If& branches) {
  std::vector<Estimate>& arguments = subgraph_inputs_[&node];
  for (size_t k = 1; k < node.inputs.size(); ++k) arguments.push_back((*this)[node.inputs[k]]);
  const Magnitudes if_true = inside(node, *branches.then_branch);
  const Magnitudes if_false = inside(node, *branches.else_branch);
  for (int slot = 0; slot < node.outputs.size(); ++slot) {
    estimates_[node.output(slot).id()] = either(if_true[branches.then_branch->outputs()[slot].value],
                                                if_false[branches.else_branch->outputs()[slot].value]);
  }
}

void Magnitudes::estimate_loop(const Node& node, const op::Loop& loop) {
  constexpr int first_carried = 2;
  std::vector<Estimate>& arguments = subgraph_inputs_[&node];
  for (const Value input : node.inputs) arguments.push_back((*this)[input]);
  arguments[0] = {ordinary_magnitude, Footing::bounded};
  const std::span<Estimate> states = std::span(arguments).subspan(first_carried, loop.carried);
  for (Estimate& state : states) {
    state = loops_ < most_loops_followed ? as_first_state(state) : Estimate{unbounded_magnitude};
  }

  const auto run_body = [&] {
    const Magnitudes body = inside(node, *loop.body);
    bool grew = false;
    for (int slot = 0; slot < node.outputs.size(); ++slot) {
      Estimate& result = estimates_[node.output(slot).id()] = body[loop.body->outputs()[1 + slot].value];
      if (slot >= loop.carried) continue;
      if (result.magnitude > states[slot].magnitude * most_steady_growth) {
        states[slot].magnitude = unbounded_magnitude;
        grew = true;
      }
      result = either(result, states[slot]);
    }
    return grew;
  };
  if (run_body()) run_body();
}

}  // namespace ingot::passes
