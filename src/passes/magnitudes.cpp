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
  return {magnitude, Footing::constant, magnitude, std::isinf(number)};
}

Estimate of_constant(Value value) {
  if (const std::optional<double> number = uniform_number(value)) return of_number(*number);
  const Tensor& stored = value.as<op::Constant>()->value;
  Estimate estimate = of_number(largest_element(stored));
  estimate.holds_infinity = stored.type() == DataType::float32 && has_infinity(stored);
  return estimate;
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
      estimates_[node.output().id()] = within_limits(node.output(), constants);
      if (node.output().as<op::TopK>()) estimates_[node.output(1).id()] = of_positions(product(node.inputs[0].shape()));
    }
  }
}

Estimate Magnitudes::within_limits(Value value, const ValueSet& constants) const {
  Estimate limited = estimate(value);
  const bool is_whole = is_integer(value.element());
  limited.magnitude = std::min(limited.magnitude, is_whole ? highest_of(value.element()).real() : unbounded_magnitude);
  limited.quiet_magnitude = is_whole ? 1 : std::min(limited.quiet_magnitude, unbounded_magnitude);
  // What data picks from constants is no constant.
  const auto is_data = [&](Value input) { return (*this)[input].footing > Footing::position; };
  if (std::ranges::any_of(value.node().inputs, is_data)) limited.footing = std::max(limited.footing, Footing::bounded);
  if (is_heavy(value.node()) && limited.footing == Footing::input) limited.footing = Footing::layer;
  if (constants.contains(value)) limited.footing = Footing::constant;
  return limited;
}

/// Conditions and subscripts do not count.
Estimate Magnitudes::of_inputs(Value value, Estimate (*combine)(const Estimate&, const Estimate&)) const {
  Estimate all = of_number(0);
  for (const Value input : value.node().inputs) {
    if (is_float(input.element()) || input.element() == value.element()) all = combine(all, (*this)[input]);
  }
  return all;
}

Estimate Magnitudes::estimate(Value value) const {
  if (value.element() == DataType::boolean) return {1, Footing::bounded};
  if (value.as<op::Input>()) return (*this)[value];
  if (value.as<op::Constant>()) return of_constant(value);
  if (const auto* iota = value.as<op::Iota>()) return of_positions(iota->value);
  if (value.as<op::Map>()) return estimate_map(value);
  if (value.as<op::Attention>()) return (*this)[value.input(2)];
  if (is_heavy(value.node())) return estimate_layer(value);
  if (value.as<op::Softmax>()) return {1, Footing::bounded};
  if (const auto* normalize = value.as<op::Normalize>()) return estimate_normalized(value, *normalize);
  if (const auto* reindex = value.as<op::Reindex>()) {
    return either((*this)[value.input(0)], of_number(reindex->guards.empty() ? 0 : reindex->fill.real()));
  }
  if (value.as<op::Gather>()) return (*this)[value.input(0)];
  if (const auto* reduce = value.as<op::Reduce>()) {
    return estimate_reduction(value.input(0), reduce->reduction, reduce->axes);
  }
  if (const auto* scan = value.as<op::Scan>()) return estimate_reduction(value.input(0), scan->reduction, {scan->axis});
  if (const auto* scatter = value.as<op::Scatter>()) return estimate_scatter(value, *scatter);
  if (value.as<op::Dequantize>()) return estimate_dequantized(value);
  if (value.as<op::Quantize>()) return {highest_of(value.element()).real()};
  if (value.as<op::Plugin>() || value.as<op::Reinterpret>()) return {};
  return of_inputs(value, one_of);
}

Estimate Magnitudes::estimate_normalized(Value value, const op::Normalize& normalize) const {
  const double outlier = std::sqrt(most_elements(value.shape(), normalize.axes));
  const double quiet = (*this)[value.input(0)].quiet_magnitude;
  return {std::clamp(outlier, standardized_magnitude, largest_normalized), Footing::normalized,
          quiet == 0 ? 0 : quiet / std::sqrt(quiet * quiet + normalize.epsilon)};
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
  if (reduction != Reduction::sum || (axes.size() == 1 && is_share_along(x, axes[0]))) return (*this)[x];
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
