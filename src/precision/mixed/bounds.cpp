#include "precision/mixed/bounds.h"

#include <algorithm>
#include <cmath>

#include "passes/analysis.h"
#include "passes/edit.h"
#include "precision/amax.h"

namespace ingot::passes {
namespace {

double bound_of(Value value, const std::vector<double>& bounds) {
  const auto of = [&](Value input) { return input ? bounds[input.id()] : 0; };
  const auto most = [](const Expr& count) { return static_cast<double>(count.range().max); };
  if (const auto* constant = value.as<op::Constant>()) return amax_of(constant->value);
  if (const auto* normalize = value.as<op::Normalize>(); normalize != nullptr && normalize->epsilon > 0) {
    double count = 1;
    for (const int axis : normalize->axes) count *= most(value.shape()[axis]);
    return std::sqrt(count);
  }
  if (value.as<op::Softmax>()) return 1;
  if (value.is(Function::add)) return of(value.input(0)) + of(value.input(1));
  if (value.is(Function::mul)) return of(value.input(0)) * of(value.input(1));
  if (const auto* reindex = value.as<op::Reindex>()) {
    return std::max(of(value.input(0)), reindex->guards.empty() ? 0 : std::abs(reindex->fill.real()));
  }
  const std::optional<Contraction> layer = Contraction::of(value);
  if (!layer || layer->scales || layer->activation().alpha != 0 || layer->activation().beta != 0) return HUGE_VAL;
  const Dims& weights = layer->weights.shape();
  const Expr k = layer->conv() ? product(std::span(weights).subspan(1)) : weights[layer->k_axis()];
  // No activation without parameters makes a magnitude larger, but for the sigmoid near 0.
  return most(k) * of(layer->x) * of(layer->weights) + of(layer->bias) + of(layer->residual) + 1;
}

}  // namespace

std::vector<double> magnitude_bounds(const Graph& graph) {
  std::vector<double> bounds(graph.value_count(), HUGE_VAL);
  for (const Node& node : graph.nodes()) {
    if (node.outputs.size() != 1 || node.outputs[0].element != DataType::float32) continue;
    const double bound = bound_of(node.output(), bounds);
    if (!std::isnan(bound)) bounds[node.output().id()] = bound;
  }
  return bounds;
}

}  // namespace ingot::passes
