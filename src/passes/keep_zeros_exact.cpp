#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"

// Beside large values, Winograd's method leaves a little of their rounding where a sum should be 0. A root makes a NaN
// of that, and a comparison the wrong answer.

namespace ingot::passes {
namespace {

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

ValueSet values_with_exact_zeros(const Graph& graph) {
  ValueSet exact(graph);
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Epilogue* epilogue = epilogue_in(node->op);
    const bool passes_on = !node->outputs.empty() && exact.contains(node->output()) &&
                           passes_zeros_on(node->output()) && (epilogue == nullptr || !epilogue->has_bias);
    for (int input = 0; input < node->inputs.size(); ++input) {
      if (passes_on || needs_exact_zeros(*node, input)) exact.insert(node->inputs[input]);
    }
  }
  return exact;
}

}  // namespace

Graph keep_zeros_exact(const Graph& graph) {
  const ValueSet exact = values_with_exact_zeros(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    const auto* conv = old.as<op::Conv>();
    if (conv == nullptr || conv->epilogue.quantized || !exact.contains(old) || !passes_zeros_on(old)) return {};
    op::Conv direct = *conv;
    direct.direct = true;
    return rewriter.builder().conv(rewriter.inputs_of(old.node()), direct);
  });
}

}  // namespace ingot::passes
