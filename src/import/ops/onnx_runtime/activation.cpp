// ONNX Runtime's GELUs, and the other element-wise operators that its optimiser merges with a bias.

#include "graph/indexing.h"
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

/// The softmax is over all axes from `axis` on. The bias's rows repeat in runs if `is_inner_broadcast`, and else in
/// turn.
Outputs import_bias_softmax(NodeContext& node) {
  const Array x = node.input(0), bias = node.input(1);
  const int axis = node.axis(x.rank(), 1);
  const Dims rows = dims_between(x.shape(), 0, axis), row = dims_between(x.shape(), axis, x.rank());
  const Dims flat = joined(rows, {product(row)});
  const int own_axis = bias.rank() - static_cast<int>(row.size());
  const Array by_row =
      conformed(bias, joined(dims_between(bias.shape(), 0, own_axis), row), "the bias does not fit a row");
  const Expr own_rows = product(dims_between(bias.shape(), 0, own_axis));
  const Expr repeats = exact_quotient(product(rows), own_rows).value_or(floor_div(product(rows), own_rows));
  node.emitter().require_equal(repeats * own_rows, product(rows), "the bias's rows do not divide the input's");
  const Position at = identity_position(flat);
  const Expr number = flatten(dims_between(at, 0, axis), rows);
  const Expr source = node.integer("is_inner_broadcast") != 0 ? floor_div(number, repeats) : mod(number, own_rows);
  const Array repeated = reindex(reshape(by_row, {own_rows, flat.back()}), flat, {{source, at.back()}});
  return reshape(softmax(reshape(x, flat) + repeated, -1), x.shape());
}

}  // namespace

Family onnx_runtime_activation_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.BiasAdd", only, import_bias_add, "", only},
      {"com.microsoft.BiasGelu", only, import_bias_gelu, "", only},
      {"com.microsoft.BiasSoftmax", only, import_bias_softmax, "", only},
      {"com.microsoft.BiasSplitGelu", only, import_bias_split_gelu, "", only},
      {"com.microsoft.FastGelu", only, import_fast_gelu, "", only},
      {"com.microsoft.Gelu", only, import_contrib_gelu, "", only},
      {"com.microsoft.QuickGelu", only, import_quick_gelu, "", only},
  };
  return {"ONNX Runtime's activations", table};
}

}  // namespace ingot::frontend
