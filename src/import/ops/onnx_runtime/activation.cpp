// ONNX Runtime's GELUs, and the other element-wise operators that its optimiser merges with a bias.

#include "import/operators.h"

namespace ingot::frontend {
namespace {

Array biased_input(NodeContext& node) {
  const Array x = node.input(0);
  return x + conformed(node.input(1), {x.dim(-1)}, "it needs one bias a channel");
}

Outputs import_contrib_gelu(NodeContext& node) {
  return apply(Function::gelu, node.input(0));
}

Outputs import_bias_gelu(NodeContext& node) {
  return apply(Function::gelu, biased_input(node));
}

Outputs import_fast_gelu(NodeContext& node) {
  return apply(Function::gelu_tanh, node.has_input(1) ? biased_input(node) : node.input(0));
}

Outputs import_quick_gelu(NodeContext& node) {
  const Array x = node.input(0);
  const double alpha = node.real("alpha", 1.702F);
  return x * apply(Function::sigmoid, alpha == 1 ? x : x * alpha);
}

Outputs import_bias_split_gelu(NodeContext& node) {
  const Array halves = split_axis(biased_input(node), -1, 2);
  return pick(halves, -2, 0) * apply(Function::gelu, pick(halves, -2, 1));
}

Outputs import_bias_add(NodeContext& node) {
  const Array x = biased_input(node);
  return x + conformed(node.input(2), x.shape(), "the residual does not fit the input");
}

}  // namespace

Family onnx_runtime_activation_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.BiasAdd", only, import_bias_add, "", only},
      {"com.microsoft.BiasGelu", only, import_bias_gelu, "", only},
      {"com.microsoft.BiasSplitGelu", only, import_bias_split_gelu, "", only},
      {"com.microsoft.FastGelu", only, import_fast_gelu, "", only},
      {"com.microsoft.Gelu", only, import_contrib_gelu, "", only},
      {"com.microsoft.QuickGelu", only, import_quick_gelu, "", only},
  };
  return {"ONNX Runtime's activations", table};
}

}  // namespace ingot::frontend
