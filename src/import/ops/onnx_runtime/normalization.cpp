// ONNX Runtime's normalisations, each merged with the sum before it.

#include "import/array/activations.h"
#include "import/operators.h"
#include "import/quantization.h"

namespace ingot::frontend {
namespace {

constexpr float bert_epsilon = 1e-12F;

/// One value for each element of the last axis of `x`, in its type.
Array channel_vector(const Array& values, const Array& x) {
  return cast(conformed(values, {x.dim(-1)}, "a scale or a bias does not fit the channels"), x.type());
}

/// `beta` may be absent.
Array scaled_and_shifted(const Array& unit, const Array& gamma, const Array& beta) {
  const Array y = unit * channel_vector(gamma, unit);
  return beta ? y + channel_vector(beta, unit) : y;
}

Array inverse_rms(const Array& x, const Axes& axes, float epsilon) {
  return apply(Function::rsqrt, mean(x * x, axes) + epsilon);
}

Outputs import_simplified_layer_normalization(NodeContext& node) {
  Outputs outputs = import_as("RMSNormalization", node);
  if (node.wants_output(1)) {
    const Array x = promoted(node.input(0));
    const Array factor = inverse_rms(x, axis_range(node.axis(x.rank(), -1), x.rank()), node.real("epsilon", 1e-5F));
    outputs.items.emplace_back(cast(factor, node.data_type("stash_type", DataType::float32)));
  }
  return outputs;
}

/// The simplified form is an RMS norm, and has no input for beta.
template <bool centered>
Outputs import_skip_layer_normalization(NodeContext& node) {
  constexpr size_t bias = centered ? 4 : 3;
  Array x = node.input(0);
  // The bias goes first, where a MatMul's epilogue can take both it and the residual.
  if (node.has_input(bias)) x = x + channel_vector(node.input(bias), x);
  x = x + broadcast_to(node.input(1), x.shape());
  const Axes last = {normalize_axis(-1, x.rank())};
  const float epsilon = node.real("epsilon", bert_epsilon);
  const Array y = scaled_and_shifted(normalize(x, {last, epsilon, centered}), node.input(2),
                                     centered ? node.optional_input(3) : Array());
  if (!node.wants_output(1) && !node.wants_output(2)) return {y, Item(), Item(), x};
  const Array wide = cast(x, DataType::float32);
  const Array center =
      centered ? mean(wide, last) : node.emitter().full(DataType::float32, with_dim(x.shape(), last[0], 1), 0);
  return {y, center, inverse_rms(wide - center, last, epsilon), x};
}

/// Gives the rows `ids` of the input `position` as floats; all of it if `ids` is absent.
using EmbeddingReader = std::function<Array(size_t position, const Array& ids)>;

Array embedding_rows(const Array& table, const Array& ids) {
  return ids ? take(table, cast(ids, DataType::int64), 0) : table;
}

Outputs embed_and_normalize(NodeContext& node, const Array& stated_positions, const EmbeddingReader& read) {
  Emitter& emitter = node.emitter();
  const Array ids = node.input_of_rank(0, 2);
  if (node.has_input(1) != node.has_input(4)) fail_validation("it needs both segment ids and their table, or neither");
  if (!stated_positions) {
    emitter.require_at_most(ids.dim(1), node.input(3).dim(0), "there are more tokens than position embeddings");
  }
  Array x = read(2, ids);
  const auto add = [&](size_t table, const Array& rows) { x = x + broadcast_to(read(table, rows), x.shape()); };
  add(3, stated_positions ? stated_positions : emitter.arange(ids.dim(1)));
  if (node.has_input(1)) add(4, node.input(1));
  const Array unit = normalize(x, {{normalize_axis(-1, x.rank())}, node.real("epsilon", bert_epsilon)});

  Array lengths = emitter.full(DataType::int32, {ids.dim(0)}, 0);
  if (node.has_input(7)) {
    const Array mask = conformed(node.input(7), ids.shape(), "the mask does not fit the ids");
    lengths = squeeze(sum(cast(equal(mask, 1), DataType::int32), {1}), {1});
  }
  return {scaled_and_shifted(unit, read(5, {}), read(6, {})), lengths, x};
}

Outputs import_embed_layer_normalization(NodeContext& node) {
  return embed_and_normalize(node, node.optional_input(8), [&](size_t position, const Array& ids) {
    return embedding_rows(node.input(position), ids);
  });
}

Outputs import_qembed_layer_normalization(NodeContext& node) {
  return embed_and_normalize(node, {}, [&](size_t position, const Array& ids) {
    const Array scale = sole_element(node.input(position + 6)), zero_point = sole_element(node.input(position + 11));
    return dequantize(embedding_rows(node.input(position), ids), {scale, zero_point});
  });
}

Array channels_last_input(NodeContext& node, size_t position) {
  return move_axis(node.input_of_rank(position, 4), node.flag("channels_last", true) ? 3 : 1, 3);
}

Array in_stated_layout(NodeContext& node, const Array& x) {
  return move_axis(x, 3, node.flag("channels_last", true) ? 3 : 1);
}

/// Of [N, H, W, C].
Array activated_group_norm(NodeContext& node, const Array& x) {
  const int64_t activation = node.integer("activation");
  if (activation != 0 && activation != 1) fail_validation("its activation must be 0 or 1, not {}", activation);
  const Array unit = normalize(split_axis(x, 3, node.integer("groups")), {{1, 2, 4}, node.real("epsilon", 1e-5F)});
  const Array y = scaled_and_shifted(merge_axes(unit, 3), node.input(1), node.input(2));
  return in_stated_layout(node, activation == 1 ? activate(y, {Activation::Kind::silu}) : y);
}

Outputs import_group_norm(NodeContext& node) {
  return activated_group_norm(node, channels_last_input(node, 0));
}

Outputs import_skip_group_norm(NodeContext& node) {
  Array x = channels_last_input(node, 0);
  if (node.has_input(4)) x = x + channel_vector(node.input(4), x);
  const Array skip =
      node.input(3).rank() == 2 ? unsqueeze(unsqueeze(node.input(3), 1), 1) : channels_last_input(node, 3);
  x = x + broadcast_to(skip, x.shape());
  return {activated_group_norm(node, x), in_stated_layout(node, x)};
}

}  // namespace

Family onnx_runtime_normalization_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"SimplifiedLayerNormalization", 1, import_simplified_layer_normalization, "In the default domain."},
      {"com.microsoft.EmbedLayerNormalization", only, import_embed_layer_normalization, "", only},
      {"com.microsoft.GroupNorm", only, import_group_norm, "", only},
      {"com.microsoft.QEmbedLayerNormalization", only, import_qembed_layer_normalization, "", only},
      {"com.microsoft.SkipGroupNorm", only, import_skip_group_norm, "", only},
      {"com.microsoft.SkipLayerNormalization", only, import_skip_layer_normalization<true>, "", only},
      {"com.microsoft.SkipSimplifiedLayerNormalization", only, import_skip_layer_normalization<false>, "", only},
  };
  return {"ONNX Runtime's normalisations", table};
}

}  // namespace ingot::frontend
