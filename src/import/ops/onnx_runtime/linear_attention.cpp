// ONNX Runtime's operators for the layers of gated DeltaNet and Mamba models.

#include "import/array/activations.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

Outputs import_contrib_linear_attention(NodeContext& node) {
  refuse_feature(node.flag("state_window"), "`state_window`");
  return import_as("LinearAttention", node);
}

Outputs import_contrib_causal_conv(NodeContext& node) {
  for (const char* name : {"channels_last", "state_window", "state_length", "state_update_capacity", "input_channels",
                           "input_channel_offset"}) {
    refuse_feature(node.flag(name), fmt::format("`{}`", name));
  }
  refuse_feature(node.integer("state_channels_last", -1) == 1, "`state_channels_last`");
  refuse_feature(node.integer("ndim", 1) != 1 || node.integer("dilation", 1) != 1, "an `ndim` or `dilation` above 1");
  return import_as("CausalConvWithState", node);
}

Outputs import_linear_attention_gate(NodeContext& node) {
  const Array a = node.input_of_rank(0, 3);
  const auto by_head = [&](size_t position) {
    return conformed(node.input(position), {a.dim(2)}, "it needs one bias and one scale a head");
  };
  const Array decay = softplus(a + by_head(1)) * by_head(2);
  if (!node.wants_output(1)) return decay;
  return {decay, apply(Function::sigmoid, node.input(3))};
}

Outputs import_gated_rms_norm(NodeContext& node) {
  const Array x = node.input(0), gain = node.input_of_rank(1, 1);
  const Array gate = conformed(node.input(2), x.shape(), "the gate does not fit the input");
  node.emitter().require_at_most(1, gain.dim(0), "the scale is empty");
  const Array heads = split_axis(x, -1, floor_div(x.dim(-1), gain.dim(0)));
  const Array unit = normalize(heads, {{x.rank()}, node.real("epsilon", 1e-5F), false});
  const Array y = merge_axes(unit * conformed(gain, {unit.dim(-1)}, "the scale does not divide a row"), -2);
  const bool is_sigmoid = node.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
  return y * activate(gate, {is_sigmoid ? Activation::Kind::sigmoid : Activation::Kind::silu});
}

Outputs import_gated_add(NodeContext& node) {
  const Array x = node.input(0);
  const Array gate = node.has_input(3) ? apply(Function::sigmoid, matmul(node.input(2), node.input(3))) : node.input(2);
  return x + conformed(node.input(1), x.shape(), "the terms differ in shape") *
                 conformed(gate, with_dim(x.shape(), -1, 1), "it needs one gate a row");
}

}  // namespace

Family onnx_runtime_linear_attention_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.CausalConvWithState", only, import_contrib_causal_conv, "Only what the standard operator does.",
       only},
      {"com.microsoft.GatedAdd", only, import_gated_add, "", only},
      {"com.microsoft.GatedRMSNorm", only, in_float32<import_gated_rms_norm>, "", only},
      {"com.microsoft.LinearAttention", only, import_contrib_linear_attention, "No `state_window`.", only},
      {"com.microsoft.LinearAttentionGate", only, in_float32<import_linear_attention_gate>, "", only},
  };
  return {"ONNX Runtime's linear attention", table};
}

}  // namespace ingot::frontend
