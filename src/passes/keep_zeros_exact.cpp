#include <algorithm>
#include <ranges>

#include "base/scalar.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/measures.h"
#include "passes/passes.h"

// Beside large values, Winograd's method leaves a little of their rounding where a sum should be 0. A root makes a NaN
// of that, and a comparison the wrong answer.

namespace ingot::passes {
namespace {

constexpr double largest_guard = 1e-2;

/// One over space has the large values in its statistics.
bool normalizes_each_pixel(const Node& node) {
  const auto* normalize = std::get_if<op::Normalize>(&node.op);
  if (normalize == nullptr || normalize->axes.size() != 1) return false;
  const Value source = before_movement(node.inputs[0]);
  return source.rank() > 0 && node.inputs[0].shape()[normalize->axes[0]] == source.shape().back();
}

bool needs_exact_zeros(const Node& node, int input) {
  const auto* map = std::get_if<op::Map>(&node.op);
  if (map == nullptr) return normalizes_each_pixel(node);
  switch (map->function) {
    case Function::div: return input == 1;
    case Function::pow:
    case Function::log:
    case Function::sqrt:
    case Function::rsqrt: return true;
    default: return is_discontinuous(node, input);
  }
}

/// Whether its result may be 0, or be just a guard against 0, where its inputs are.
bool passes_zeros_on(Value value) {
  if (const Epilogue* epilogue = epilogue_in(value.node().op)) {
    return epilogue->activation.kind != Activation::Kind::sigmoid;
  }
  return !value.as<op::Softmax>() && !value.as<op::Attention>() && !value.is(Function::sigmoid) &&
         !value.is(Function::exp);
}

/// Whether it is a layer that is no blur. Only a blur, with at most a guard for a bias, is meant to keep zeros.
bool mixes_zeros_away(Value value) {
  const std::optional<Product> layer = Product::of(value);
  if (!layer) return false;
  const auto* bias = layer->bias ? before_movement(layer->bias).as<op::Constant>() : nullptr;
  if (bias != nullptr && largest_element(bias->value) > largest_guard) return true;
  const auto* weights = before_movement(layer->weights).as<op::Constant>();
  for (int64_t at = 0, count = weights != nullptr ? weights->value.element_count() : 0; at < count; ++at) {
    if (element_at(weights->value, at).real() < 0) return true;
  }
  return false;
}

/// Whether a subgraph of the node, at any depth, has a use for exact zeros.
bool needs_them_inside(const Node& node) {
  return std::ranges::any_of(subgraphs_of(node.op), [](const Graph* subgraph) {
    return std::ranges::any_of(subgraph->nodes(), [](const Node& inner) {
      const auto needs = [&](int input) { return needs_exact_zeros(inner, input); };
      return std::ranges::any_of(std::views::iota(0, static_cast<int>(inner.inputs.size())), needs) ||
             needs_them_inside(inner);
    });
  });
}

bool has_exact_result(const Node& node, const ValueSet& exact) {
  for (int slot = 0; slot < node.outputs.size(); ++slot) {
    if (exact.contains(node.output(slot))) return true;
  }
  return false;
}

ValueSet values_with_exact_zeros(const Graph& graph, bool has_exact_outputs) {
  ValueSet exact(graph);
  for (const Output& output : graph.outputs()) {
    if (has_exact_outputs) exact.insert(output.value);
  }
  for (const Node& node : graph.nodes() | std::views::reverse) {
    const bool passes_on =
        needs_them_inside(node) ||
        (has_exact_result(node, exact) && passes_zeros_on(node.output()) && !mixes_zeros_away(node.output()));
    for (int input = 0; input < node.inputs.size(); ++input) {
      if (passes_on || needs_exact_zeros(node, input)) exact.insert(node.inputs[input]);
    }
  }
  return exact;
}

Graph make_direct(const Graph& graph, bool has_exact_outputs) {
  const ValueSet exact = values_with_exact_zeros(graph, has_exact_outputs);
  return Rewriter::run(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<Values> {
    // A loop's results are its next trip's inputs.
    const bool is_needed =
        has_exact_result(node, exact) || (std::holds_alternative<op::Loop>(node.op) && needs_them_inside(node));
    if (const auto how = with_subgraphs(node.op, [&](const Graph& inner) { return make_direct(inner, is_needed); })) {
      return rewriter.builder().control_flow(*how, rewriter.inputs_of(node), node.outputs, node.defines);
    }
    const auto* conv = std::get_if<op::Conv>(&node.op);
    if (conv == nullptr || conv->epilogue.quantized || !is_needed || !passes_zeros_on(node.output()))
      return std::nullopt;
    op::Conv direct = *conv;
    direct.direct = true;
    return Values{rewriter.builder().conv(rewriter.inputs_of(node), direct)};
  });
}

}  // namespace

Graph keep_zeros_exact(const Graph& graph) {
  return make_direct(graph, false);
}

}  // namespace ingot::passes
