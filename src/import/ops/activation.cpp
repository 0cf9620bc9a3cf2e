#include "import/array/activations.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_relu(NodeContext& node) {
  return apply(Function::relu, node.input(0));
}

Outputs import_sigmoid(NodeContext& node) {
  return apply(Function::sigmoid, node.input(0));
}

Outputs import_gelu(NodeContext& node) {
  const bool exact = node.choice("approximate", {"none", "tanh"}) == "none";
  return apply(exact ? Function::gelu : Function::gelu_tanh, node.input(0));
}

Outputs import_leaky_relu(NodeContext& node) {
  return activate(node.input(0), {Activation::Kind::leaky_relu, node.real("alpha", 0.01F)});
}

Outputs import_prelu(NodeContext& node) {
  const Array x = node.input(0);
  Array slope = node.input(1);
  if (node.opset() < 7 && slope.rank() == 1 && x.rank() > 1) slope = placed_at(slope, 1, x.rank());
  return where(x < 0, x * broadcast_to(slope, x.shape()), x);
}

Outputs import_elu(NodeContext& node) {
  return elu(node.input(0), node.real("alpha", 1));
}

Outputs import_selu(NodeContext& node) {
  return elu(node.input(0), node.real("alpha", 1.67326319F)) * node.real("gamma", 1.05070102F);
}

Outputs import_celu(NodeContext& node) {
  const Array x = node.input(0);
  const double alpha = node.real("alpha", 1);
  return maximum(x, 0) + minimum(alpha * apply(Function::expm1, x / alpha), 0);
}

Outputs import_hard_sigmoid(NodeContext& node) {
  return hard_sigmoid(node.input(0), node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Outputs import_hard_swish(NodeContext& node) {
  return activate(node.input(0), {Activation::Kind::hard_swish});
}

Outputs import_swish(NodeContext& node) {
  const Array x = node.input(0);
  const double alpha = node.real("alpha", 1);
  return x * apply(Function::sigmoid, alpha == 1 ? x : x * alpha);
}

Outputs import_softplus(NodeContext& node) {
  return softplus(node.input(0));
}

Outputs import_softsign(NodeContext& node) {
  return softsign(node.input(0));
}

Outputs import_mish(NodeContext& node) {
  return node.input(0) * apply(Function::tanh, softplus(node.input(0)));
}

Outputs import_thresholded_relu(NodeContext& node) {
  return thresholded_relu(node.input(0), node.real("alpha", 1));
}

Outputs import_shrink(NodeContext& node) {
  const Array input = node.input(0);
  const Array x = is_float(input.type()) ? input : cast(input, DataType::float64);
  const double threshold = node.real("lambd", 0.5F), bias = node.real("bias", 0);
  return cast(where(x < -threshold, x + bias, where(x > threshold, x - bias, 0)), input.type());
}

Array hardmax(const Array& x, int64_t axis) {
  return cast(equal(indices_along(x, axis), arg_extreme(x, Reduction::max, axis)), x.type());
}

/// Before opset 13 these work on all the axes from `axis` on, as one.
template <Array (*function)(const Array&, int64_t)>
Outputs along_axis(NodeContext& node) {
  const Array x = node.input(0);
  if (node.opset() >= 13) return function(x, node.axis(x.rank(), -1));
  const int axis = node.axis(x.rank(), 1);
  const Dims rows = joined(dims_between(x.shape(), 0, axis), {product(dims_between(x.shape(), axis, x.rank()))});
  return reshape(function(reshape(x, rows), axis), x.shape());
}

}  // namespace

Family activation_operators() {
  static constexpr Operator table[] = {
      {"Celu", 12, in_float32<import_celu>},
      {"Elu", 1, in_float32<import_elu>},
      {"Gelu", 20, import_gelu},
      {"HardSigmoid", 1, import_hard_sigmoid},
      {"HardSwish", 14, import_hard_swish},
      {"Hardmax", 1, along_axis<hardmax>},
      {"LeakyRelu", 1, import_leaky_relu},
      {"LogSoftmax", 1, along_axis<log_softmax>},
      {"Mish", 18, in_float32<import_mish>},
      {"PRelu", 1, import_prelu},
      {"Relu", 1, import_relu},
      {"Selu", 1, in_float32<import_selu>},
      {"Shrink", 9, import_shrink},
      {"Sigmoid", 1, import_sigmoid},
      {"Softmax", 1, along_axis<softmax>},
      {"Softplus", 1, in_float32<import_softplus>},
      {"Softsign", 1, import_softsign},
      {"Swish", 24, import_swish},
      {"ThresholdedRelu", 1, import_thresholded_relu},
  };
  return {"Activations", table};
}

}  // namespace ingot::frontend
