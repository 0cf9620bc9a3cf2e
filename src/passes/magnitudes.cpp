#include "passes/magnitudes.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "passes/match.h"
#include "passes/measures.h"

namespace ingot::passes {
namespace {

/// One outlier in a row of 4,096 reaches it, and takes all of the variance.
constexpr double largest_normalized = 64;

Estimate of_number(double number) {
  const double magnitude = std::isfinite(number) ? std::abs(number) : 0;
  return {magnitude, Footing::constant, magnitude};
}

Estimate of_positions(const Expr& positions) {
  const double farthest =
      std::max(-static_cast<double>(positions.range().min), static_cast<double>(positions.range().max));
  return {positions.constant() ? farthest : std::min(farthest, largest_position), Footing::position};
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
  const ValueSet constants = constant_values(graph);
  for (const Node& node : graph.nodes()) {
    if (const auto* branches = std::get_if<op::If>(&node.op)) {
      estimate_branches(node, *branches);
    } else if (const auto* loop = std::get_if<op::Loop>(&node.op)) {
      estimate_loop(node, *loop);
    } else if (!node.outputs.empty()) {
      Estimate first = estimate(node.output());
      first.magnitude = std::min(first.magnitude, unbounded_magnitude);
      first.quiet_magnitude = std::min(first.quiet_magnitude, unbounded_magnitude);
      if (is_integer(node.output().element())) {
        first.magnitude = std::min(first.magnitude, highest_of(node.output().element()).real());
        first.quiet_magnitude = 1;
      }
      if (constants.contains(node.output())) first.footing = Footing::constant;
      estimates_[node.output().id()] = first;
      if (node.output().as<op::TopK>()) estimates_[node.output(1).id()] = of_positions(product(node.inputs[0].shape()));
    }
  }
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
  if (const auto* constant = value.as<op::Constant>()) return of_number(largest_element(constant->value));
  if (const auto* iota = value.as<op::Iota>()) return of_positions(iota->value);
  if (value.as<op::Map>()) return estimate_map(value);
  if (value.as<op::Attention>()) return (*this)[value.input(2)];
  if (is_heavy(value.node())) return estimate_layer(value);
  if (value.as<op::Softmax>()) return {1, Footing::bounded};
  if (const auto* normalize = value.as<op::Normalize>()) return estimate_normalized(value, *normalize);
  if (const auto* reindex = value.as<op::Reindex>()) {
    return either((*this)[value.input(0)], of_number(reindex->guards.empty() ? 0 : reindex->fill.real()));
  }
  if (value.as<op::Gather>()) return either((*this)[value.input(0)], {0, Footing::bounded, 0});
  if (const auto* reduce = value.as<op::Reduce>())
    return estimate_reduction(value.input(0), reduce->reduction, reduce->axes);
  if (const auto* scan = value.as<op::Scan>()) return estimate_reduction(value.input(0), scan->reduction, {scan->axis});
  if (const auto* scatter = value.as<op::Scatter>()) return estimate_scatter(value, *scatter);
  if (value.as<op::Concat>()) return estimate_joined(value);
  if (value.as<op::Dequantize>()) return estimate_dequantized(value);
  if (value.as<op::Quantize>() || value.as<op::Plugin>() || value.as<op::Reinterpret>()) return {};
  return any_input(value);
}

Estimate Magnitudes::estimate_joined(Value value) const {
  Estimate joined = any_input(value);
  // The next layer may amplify a faint part.
  for (const Value part : value.node().inputs) {
    const Estimate& own = (*this)[part];
    if (own.footing == Footing::constant || own.quiet_magnitude == 0) continue;
    joined.quiet_magnitude = std::min(joined.quiet_magnitude, own.quiet_magnitude);
  }
  return joined;
}

Estimate Magnitudes::estimate_normalized(Value value, const op::Normalize& normalize) const {
  const double outlier = std::sqrt(most_elements(value.shape(), normalize.axes));
  const double quiet = (*this)[value.input(0)].quiet_magnitude;
  return {std::clamp(outlier, standardized_magnitude, largest_normalized), Footing::normalized,
          quiet == 0 ? 0 : quiet / std::hypot(quiet, std::sqrt(normalize.epsilon))};
}

Estimate Magnitudes::estimate_dequantized(Value value) const {
  const Value codes = value.input(0);
  const double steps = std::min((*this)[codes].magnitude, highest_of(codes.element()).real());
  Estimate dequantized = times((*this)[value.input(1)], steps);
  dequantized.footing = Footing::layer;
  return dequantized;
}

Estimate Magnitudes::estimate_reduction(Value x, Reduction reduction, const Axes& axes) const {
  // A long product of fractions underflows.
  if (reduction == Reduction::product) return {unbounded_magnitude};
  if (reduction != Reduction::sum || (axes.size() == 1 && is_share_along(Element::of(x), axes[0]))) return (*this)[x];
  return times((*this)[x], most_elements(x.shape(), axes));
}

Estimate Magnitudes::estimate_scatter(Value value, const op::Scatter& scatter) const {
  const Value updates = value.input(1);
  Axes meeting;  // Updates along these may go to one element.
  for (int axis = 0; axis < updates.rank(); ++axis) {
    if (!Element{updates, scatter.target}.varies_along(axis)) meeting.push_back(axis);
  }
  return either((*this)[value.input(0)],
                estimate_reduction(updates, scatter.combine.value_or(Reduction::max), meeting));
}

}  // namespace ingot::passes
