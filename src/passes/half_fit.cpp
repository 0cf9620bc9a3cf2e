#include "passes/half_fit.h"

#include <algorithm>

#include "base/data_type.h"
#include "graph/inspect.h"

namespace ingot::passes {
namespace {

/// A MatMul this shallow makes angles or coordinates, and gains nothing from tensor cores.
constexpr int64_t shallow_depth = 4;
/// An error in a bias is a relative error in the attention, so a larger one needs more bits.
constexpr double largest_narrow_bias = 128;
/// The lowest float32, a common mask, lies beyond it.
constexpr double largest_bfloat16 = 3.38e38;

/// Whether the node magnifies the rounding of that input.
bool is_sensitive(const Node& node, int input) {
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map == nullptr || !is_float(node.inputs[input].element())) return is_discontinuous(node, input);
  switch (map->function) {
    case Function::div: return input == 1;
    case Function::sin:
    case Function::cos:
    case Function::tan:
    case Function::exp:
    case Function::pow:
    case Function::log:
    case Function::log1p:
    case Function::atanh:
    case Function::acosh:
    case Function::sqrt:
    case Function::rsqrt: return true;
    default: return is_discontinuous(node, input);
  }
}

}  // namespace

HalfFit::HalfFit(const Graph& graph, DataType half, Magnitudes magnitudes, const Misfits& misfits)
    : half_(half),
      magnitudes_(std::move(magnitudes)),
      misfits_(misfits),
      sensitive_(values_feeding(graph, is_sensitive)) {}

HalfFit HalfFit::inside(const Node& node, const Graph& subgraph) const {
  return {subgraph, half_, magnitudes_.inside(node, subgraph), misfits_};
}

int64_t HalfFit::count_wide_layers(const Graph& graph) const {
  int64_t count = 0;
  for (const Node& node : graph.nodes()) {
    for (const Graph* subgraph : subgraphs_of(node.op)) count += inside(node, *subgraph).count_wide_layers(*subgraph);
    count += is_heavy(node) && node.outputs[0].element == DataType::float32 && !obstacle_to(node.output()).empty();
  }
  return count;
}

bool HalfFit::fits(const Estimate& estimate) const {
  return half_ == DataType::bfloat16 ? estimate.magnitude <= largest_bfloat16 : suits_float16(estimate);
}

bool HalfFit::fits(Value value) const {
  return fits(magnitudes_[value]) && !misfits_.has(value);
}

/// It is added to more, so it may underflow, unless that was seen to matter or it keeps a divisor from 0.
bool HalfFit::fits_as_addend(Value addend, Value layer) const {
  if (sensitive_.contains(layer) && magnitudes_.is_constant(addend)) return fits(addend);
  return fits(Estimate{magnitudes_[addend].magnitude}) && !misfits_.has(addend);
}

bool HalfFit::may_round(Value value) const {
  const bool has_margin = half_ == DataType::bfloat16 || magnitudes_[value].magnitude <= largest_float16 / 4;
  return fits(value) && has_margin && !sensitive_.contains(value);
}

bool HalfFit::has_wide_residual_alone(Value heavy) const {
  const Product layer = *Product::of(heavy);
  return layer.residual && heavy.element() == DataType::float32 && !obstacle_to(heavy).empty() && fits(layer.x) &&
         fits(layer.weights) && (!layer.bias || fits_as_addend(layer.bias, heavy)) &&
         fits(magnitudes_.of_sums(heavy)) && !misfits_.has_sums_of(heavy) && !is_shallow_and_sensitive(heavy);
}

bool HalfFit::loses_its_limit(Value heavy) const {
  const Epilogue& epilogue = *epilogue_in(heavy.node().op);
  const Activation& activation = epilogue.activation;
  const auto is_exact = [&](float bound) { return Scalar(bound).as(half_).real() == bound; };
  const bool nears_limit =
      activation.kind == Activation::Kind::sigmoid || activation.kind == Activation::Kind::tanh ||
      (activation.kind == Activation::Kind::clip && !(is_exact(activation.alpha) && is_exact(activation.beta)));
  return nears_limit && sensitive_.contains(heavy) && epilogue.residual != Epilogue::Residual::after_activation &&
         heavy.element() == DataType::float32 && obstacle_to(heavy).empty();
}

bool HalfFit::is_wide_bias(const Node& node, size_t input) const {
  return std::holds_alternative<op::Attention>(node.op) && input == 3 &&
         magnitudes_[node.inputs[input]].magnitude > largest_narrow_bias;
}

bool HalfFit::is_shallow_and_sensitive(Value heavy) const {
  return heavy.as<op::MatMul>() && proves_at_most(heavy.input(0).shape().back(), shallow_depth) &&
         sensitive_.contains(heavy);
}

std::string HalfFit::why_unfit(Value value) const {
  if (misfits_.has(value)) return misfits_.reasons.at(value);
  const double magnitude = magnitudes_[value].magnitude;
  if (fits(Estimate{magnitude})) return "is estimated to underflow";
  return magnitude < largest_bfloat16 ? fmt::format("is estimated to reach {:.2g}", magnitude) : "may be of any size";
}

std::string HalfFit::obstacle_to(Value heavy) const {
  const Values& inputs = heavy.node().inputs;
  const size_t operands = heavy.as<op::Attention>() ? 3 : 2;
  for (const Value operand : std::span(inputs).first(operands)) {
    if (!fits(operand)) return (magnitudes_.is_constant(operand) ? "a weight " : "an input ") + why_unfit(operand);
  }
  if (!fits(heavy)) return "its result " + why_unfit(heavy);
  if (heavy.as<op::Attention>()) return {};
  for (const Value addend : std::span(inputs).subspan(operands)) {
    if (!fits_as_addend(addend, heavy)) return "its bias or residual " + why_unfit(addend);
  }
  return is_shallow_and_sensitive(heavy) ? "it makes angles or coordinates" : "";
}

}  // namespace ingot::passes
