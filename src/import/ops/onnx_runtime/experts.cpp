// ONNX Runtime's mixtures of experts. Tokens are sorted by expert, so each expert is an ordinary MLP over its own rows.

#include "base/shape.h"
#include "import/array/activations.h"
#include "import/array/blocked_weights.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

constexpr int64_t most_experts = 4096;

/// Applies one of an expert's layers: 0 comes first, 1 last, and 2 is what a gate multiplies.
using ExpertLayer = std::function<Array(const Array& x, int64_t expert, int layer)>;

Array swiglu(NodeContext& node, Array gate, Array up) {
  if (node.has("swiglu_limit")) {
    const double limit = node.real("swiglu_limit");
    gate = minimum(gate, limit);
    up = clamp(up, -limit, limit);
  }
  return gate * apply(Function::sigmoid, gate * node.real("activation_alpha", 1)) *
         (up + node.real("activation_beta", 0));
}

/// `up` is absent without a third layer.
Array expert_activation(NodeContext& node, const Array& x, const Array& up) {
  const std::string_view name = node.choice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  if (name == "swiglu") {
    if (up) return swiglu(node, x, up);
    const bool is_interleaved = node.numbered_choice("swiglu_fusion", 3, 0) != 2;
    const Array halves = split_axis(x, 1, is_interleaved ? floor_div(x.dim(1), 2) : 2);
    const int axis = is_interleaved ? 2 : 1;
    return swiglu(node, pick(halves, axis, 0), pick(halves, axis, 1));
  }
  using enum Activation::Kind;
  const Array y = name == "identity" ? x : activate(x, {name == "relu" ? relu : name == "gelu" ? gelu_tanh : silu});
  return up ? y * conformed(up, y.shape(), "its first and third layers differ in size") : y;
}

/// `mixing` may be absent. Then the weights of the chosen experts come from the router's softmax.
Array mix_experts(NodeContext& node, bool is_gated, const Array& mixing, const ExpertLayer& layer) {
  Emitter& emitter = node.emitter();
  refuse_feature(node.flag("use_sparse_mixer"), "`use_sparse_mixer`");
  refuse_feature(node.flag("swiglu_limit_after_activation"), "`swiglu_limit_after_activation`");
  const Array input = node.input(0), logits = promoted(node.input_of_rank(1, 2));
  const int64_t experts = node.input_of_rank(2, 3).dim(0).constant().value_or(0), k = node.integer("k", 1);
  refuse_feature(experts < 1 || experts > most_experts, "a number of experts that is dynamic or above 4,096");
  if (k < 1 || k > experts) fail_validation("it cannot choose {} of {} experts", k, experts);
  const Expr tokens = product(dims_between(input.shape(), 0, input.rank() - 1));
  const Array x = reshape(input, {tokens, input.dim(-1)});
  const auto by_token = [&](const Array& y) { return conformed(y, {tokens, experts}, "the router does not fit"); };

  const Array chosen = top_k(by_token(logits), 1, k).indices, flat = flattened(chosen);
  Array shares = take_along(by_token(mixing ? promoted(mixing) : softmax(logits, 1)), chosen, 1);
  if (node.flag("normalize_routing_weights")) shares = shares / sum(shares, {1});
  const Array order = top_k(flat, 0, flat.count(), false).indices, sorted = take(x, order / k, 0);
  const Array counts = sum(cast(equal(unsqueeze(emitter.arange(experts), 1), flat), DataType::int64), {1});
  Dims lengths;
  for (int64_t expert = 0; expert < experts; ++expert) {
    lengths.push_back(emitter.read_count(sole_element(pick(counts, 0, expert)), tokens));
  }

  Arrays results;
  Expr start;
  for (int64_t expert = 0; expert < experts; ++expert) {
    const Array rows = slice(sorted, 0, start, lengths[expert]);
    const Array hidden = expert_activation(node, layer(rows, expert, 0), is_gated ? layer(rows, expert, 2) : Array());
    results.push_back(conformed(layer(hidden, expert, 1), rows.shape(), "its last layer does not fit the input"));
    start = start + lengths[expert];
  }
  const Array places = put_along(order, order, indices_along(order, 0), 0);
  const Array outcomes = take(concat(results, 0), reshape(places, chosen.shape()), 0);
  return reshape(cast(sum(promoted(outcomes) * unsqueeze(shares, 2), {1}), input.type()), input.shape());
}

Array with_expert_bias(const Array& y, const Array& biases, int64_t expert) {
  return biases ? y + conformed(pick(biases, 0, expert), {y.dim(1)}, "a bias does not fit its layer") : y;
}

Outputs import_moe(NodeContext& node) {
  return mix_experts(node, node.has_input(6), {}, [&](const Array& x, int64_t expert, int layer) {
    const Array weights = pick(node.input_of_rank(2 + 2 * layer, 3), 0, expert);
    return with_expert_bias(matmul(x, transpose(weights, {1, 0})), node.optional_input(3 + 2 * layer), expert);
  });
}

BlockedWeights expert_weights(NodeContext& node, int64_t k, int64_t expert, int layer) {
  const int64_t bits =
      node.integer(fmt::format("fc{}_expert_weight_bits", layer + 1), node.integer("expert_weight_bits", 4));
  refuse_feature(bits != 2 && bits != 4 && bits != 8, "a width other than 2, 4 or 8 bits");
  const Array codes = pick(node.input_of_rank(2 + 3 * layer, 3), 0, expert);
  node.emitter().require_equal(codes.dim(1) * 8, k * bits, "the weights do not fit their input");
  Array scales = pick(node.input(3 + 3 * layer), 0, expert);
  const bool has_blocks = scales.rank() == 2;
  if (!has_blocks) scales = unsqueeze(scales, 1);
  const int64_t blocks = scales.dim(1).constant().value_or(0);
  if (blocks < 1 || k % blocks != 0) fail_validation("its scales do not divide a row of {} into blocks", k);
  BlockedWeights weights = {codes, static_cast<int>(bits), k, k / blocks,
                            conformed(scales, {codes.dim(0), blocks}, "the scales do not fit the weights")};
  if (node.has_input(11 + layer)) {
    refuse_feature(!has_blocks, "a zero point without blocks");
    if (node.input(11 + layer).type() != DataType::uint8) fail_validation("its zero points must be uint8");
    weights.zero_points = conformed(pick(node.input(11 + layer), 0, expert), {codes.dim(0), ceil_div(blocks * bits, 8)},
                                    "the zero points do not fit the weights");
  }
  return weights;
}

Outputs import_qmoe(NodeContext& node) {
  refuse_feature(node.text("quant_type", "int") != "int", "a `quant_type` other than \"int\"");
  refuse_feature(node.integer("weights_prepacked", -1) == 1, "`weights_prepacked`");
  return mix_experts(node, node.has_input(8), node.optional_input(14), [&](const Array& x, int64_t expert, int layer) {
    refuse_feature(!x.dim(1).is_constant() || x.dim(1) == 0, "a hidden size that is dynamic or 0");
    const Array y = multiply_blocked(x, expert_weights(node, x.dim(1).offset(), expert, layer));
    return with_expert_bias(y, node.optional_input(4 + 3 * layer), expert);
  });
}

}  // namespace

Family onnx_runtime_expert_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.MoE", only, import_moe, "Waits for the device. No `use_sparse_mixer`.", only},
      {"com.microsoft.QMoE", only, import_qmoe,
       "As MoE. Integers of 2, 4 or 8 bits, in the layout that ONNX Runtime's CPU kernel reads. Unlike that kernel, it "
       "honours `normalize_routing_weights=0`.",
       only},
  };
  return {"ONNX Runtime's mixtures of experts", table};
}

}  // namespace ingot::frontend
