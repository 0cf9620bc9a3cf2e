// ONNX Runtime's attention operators. Each attention comes to one `op::Attention`, unless it
// caps its scores or has sinks.

#include <cmath>

#include "import/array/heads.h"
#include "import/operators.h"
#include "import/quantization.h"

namespace ingot::frontend {
namespace {

/// Each is [B, heads, tokens, head size].
struct Qkv {
  Array q, k, v;
};

/// The arrays are optional, and broadcast to the scores, [B, H, S, T].
struct ScoreTerms {
  Array bias = {};     ///< float32.
  Array allowed = {};  ///< Elsewhere the score is -inf.
  bool causal = false;
  double softcap = 0;
  Array sinks = {};  ///< [H]: one more score in each row's softmax, for a key with no value.

  void add(const Array& term) { bias = bias ? bias + cast(term, DataType::float32) : cast(term, DataType::float32); }
  void allow_only(const Array& keys) { allowed = allowed ? allowed & keys : keys; }
};

/// What the softmax takes.
Array biased_scores(const Qkv& x, const ScoreTerms& terms, double scale) {
  Array scores = matmul(promoted(x.q), move_axis(promoted(repeat_heads(x.k, x.q.dim(1))), 2, 3)) * scale;
  if (terms.softcap > 0) scores = apply(Function::tanh, scores / terms.softcap) * terms.softcap;
  if (terms.bias) scores = scores + terms.bias;
  if (terms.causal) scores = where(indices_along(scores, 3) <= indices_along(scores, 2), scores, -HUGE_VAL);
  return terms.allowed ? where(terms.allowed, scores, -HUGE_VAL) : scores;
}

Array attend_unfused(const Qkv& x, const ScoreTerms& terms, Array scores) {
  if (terms.sinks) {
    scores = concat({scores, broadcast_to(placed_at(promoted(terms.sinks), 1, 4), with_dim(scores.shape(), 3, 1))}, 3);
  }
  return matmul(cast(slice(softmax(scores, 3), 3, 0, x.k.dim(2)), x.v.type()), repeat_heads(x.v, x.q.dim(1)));
}

/// Gives [B, S, H * head size]. Writes the scores too, if they are wanted.
Array attend_heads(NodeContext& node, Qkv x, const ScoreTerms& terms, Array* scores = nullptr) {
  Emitter& emitter = node.emitter();
  x.k = conformed(x.k, {x.q.dim(0), x.k.dim(1), x.k.dim(2), x.q.dim(3)}, "the keys do not fit the queries");
  x.v = conformed(x.v, with_dim(x.k.shape(), 3, x.v.dim(3)), "the values do not fit the keys");
  float scale = node.real("scale", 0);
  if (scale == 0) {
    if (!x.q.dim(3).is_constant()) x.q = x.q / apply(Function::sqrt, cast(emitter.iota({}, x.q.dim(3)), x.q.type()));
    scale = 1 / std::sqrt(static_cast<float>(x.q.dim(3).constant().value_or(1)));
  }
  if (scores != nullptr) *scores = cast(biased_scores(x, terms, scale), x.q.type());
  if (terms.softcap > 0 || terms.sinks || scores != nullptr) {
    return join_heads(attend_unfused(x, terms, biased_scores(x, terms, scale)));
  }

  Array bias = terms.bias;
  if (terms.allowed) bias = where(terms.allowed, bias ? bias : emitter.full(DataType::float32, {}, 0), -HUGE_VAL);
  Values inputs = {x.q.value(), x.k.value(), x.v.value()};
  if (bias) {
    const Expr batch = bias.rank() == 4 && bias.dim(0) != 1 ? x.q.dim(0) : 1;
    inputs.push_back(broadcast_to(bias, {batch, x.q.dim(1), x.q.dim(2), x.k.dim(2)}).value());
  }
  const op::Attention how = {scale, static_cast<bool>(bias), terms.causal, terms.allowed ? -HUGE_VALF : 0};
  return join_heads(emitter.wrap(emitter.builder().attention(inputs, how)));
}

/// Where a padding mask keeps a key. A vector holds each sequence's end, and then perhaps each one's start.
Array unpadded_keys(const Array& mask, const Expr& batch, const Expr& keys) {
  Emitter& emitter = mask.emitter();
  refuse_feature(mask.rank() > 3, "a padding mask of more than 3 axes");
  if (mask.rank() == 3) return unsqueeze(mask, 1) > 0;
  if (mask.rank() == 2) return unsqueeze(unsqueeze(mask, 1), 1) > 0;
  const Expr& count = mask.dim(0);
  emitter.require_equal(min(count - batch, batch * 2 - count), 0, "a mask vector needs one or two entries a sequence");
  const Array bounds = pad(cast(mask, DataType::int64), 0, 0, batch * 2 - count), key = emitter.arange(keys);
  const Array before_end = key < placed_at(slice(bounds, 0, 0, batch), 0, 4);
  return count == batch ? before_end : before_end & (key >= placed_at(slice(bounds, 0, batch, batch), 0, 4));
}

/// For Attention and MultiHeadAttention, with `past` cached keys. The mask and the bias may be absent.
ScoreTerms stated_score_terms(NodeContext& node, const Qkv& x, const Expr& past, const Array& mask, const Array& bias) {
  Emitter& emitter = node.emitter();
  ScoreTerms terms;
  if (bias) terms.add(bias);
  if (mask) {
    const Array kept = unpadded_keys(mask, x.q.dim(0), x.k.dim(2));
    terms.add(where(kept, emitter.full(DataType::float32, {}, 0), node.real("mask_filter_value", -10000)));
  }
  if (node.flag("unidirectional") && x.q.dim(2) != 1) {
    terms.causal = past == 0;
    if (!terms.causal) terms.allow_only(emitter.arange(x.k.dim(2)) <= unsqueeze(emitter.arange(x.q.dim(2)), 1) + past);
  }
  return terms;
}

/// `past` is absent, or has the batch, the heads and the head size of `x`.
Array appended_to_cache(const Array& past, const Array& x) {
  return past ? concat({conformed(past, with_dim(x.shape(), 2, past.dim(2)), "the cache does not fit"), x}, 2) : x;
}

/// Self-attention on the projections [B, S, Q + K + V], with keys and values stacked in one cache.
Outputs attend_projections(NodeContext& node, const Array& projected, const Array& mask, const Array& past,
                           const Array& bias) {
  refuse_feature(node.flag("do_rotary"), "`do_rotary`");
  refuse_feature(node.flag("past_present_share_buffer"), "`past_present_share_buffer`");
  const Dims widths = node.has("qkv_hidden_sizes") ? to_dims(node.integers("qkv_hidden_sizes"))
                                                   : Dims(3, floor_div(projected.dim(2), 3));
  if (widths.size() != 3) fail_validation("the attribute \"qkv_hidden_sizes\" must hold 3 numbers");
  for (const Expr& width : widths) {
    node.emitter().require_at_most(1, width, "a hidden size is not positive");
    node.emitter().require_at_most(width, projected.dim(2), "a hidden size exceeds the weights");
  }
  node.emitter().require_equal(widths[0] + widths[1] + widths[2], projected.dim(2),
                               "the weights do not fit Q, K and V");
  const auto part = [&](const Expr& start, const Expr& width) {
    return split_heads(slice(projected, 2, start, width), node.integer("num_heads"));
  };
  Qkv x = {part(0, widths[0]), part(widths[0], widths[1]), part(widths[0] + widths[1], widths[2])};
  if (past) {
    node.emitter().require_equal(past.dim(0), 2, "the cache must stack keys and values");
    x.k = appended_to_cache(pick(past, 0, 0), x.k);
    x.v = appended_to_cache(pick(past, 0, 1), x.v);
  }
  const Array y = attend_heads(node, x, stated_score_terms(node, x, past ? past.dim(3) : 0, mask, bias));
  if (!node.wants_output(1)) return y;
  return {y, stack({x.k, x.v}, 0)};
}

Array with_projection_bias(const Array& projected, const Array& bias) {
  return bias ? projected + conformed(bias, {projected.dim(2)}, "the bias does not fit the weights") : projected;
}

Outputs import_contrib_attention(NodeContext& node) {
  refuse_feature(node.has_input(6), "`past_sequence_length`");
  const Array projected = matmul(node.input_of_rank(0, 3), node.input_of_rank(1, 2));
  return attend_projections(node, with_projection_bias(projected, node.optional_input(2)), node.optional_input(3),
                            node.optional_input(4), node.optional_input(5));
}

Outputs import_qattention(NodeContext& node) {
  const Array projected = integer_matmul(node.input_of_rank(0, 3), {node.input(3), node.optional_input(6)},
                                         node.input_of_rank(1, 2), {node.input(4), node.optional_input(7)});
  return attend_projections(node, with_projection_bias(projected, node.input(2)), node.optional_input(5),
                            node.optional_input(8), {});
}

/// Q, K and V come apart, or packed as [B, S, H, 3, D] or [B, T, H, 2, D]. Keys and values of rank 4 are a cache of
/// cross-attention, which has its bias already.
Qkv multi_head_operands(NodeContext& node) {
  const int64_t heads = node.integer("num_heads");
  const auto unpack = [&](size_t position, int which) { return merge_axes(pick(node.input(position), 3, which), 2); };
  Arrays parts;
  if (node.input(0).rank() == 5) {
    parts = {unpack(0, 0), unpack(0, 1), unpack(0, 2)};
  } else if (node.input(1).rank() == 5) {
    parts = {node.input_of_rank(0, 3), unpack(1, 0), unpack(1, 1)};
  } else {
    const int rank = node.input(1).rank() == 4 ? 4 : 3;
    parts = {node.input_of_rank(0, 3), node.input_of_rank(1, rank), node.input_of_rank(2, rank)};
  }
  Expr start = 0;
  for (Array& part : parts) {
    if (part.rank() == 4) continue;
    const Expr width = part.dim(2);
    if (node.has_input(3)) {
      node.emitter().require_at_most(start + width, node.input_of_rank(3, 1).dim(0), "the bias is too short");
      part = part + slice(node.input(3), 0, start, width);
    }
    start = start + width;
    part = split_heads(part, heads);
  }
  return {parts[0], parts[1], parts[2]};
}

Outputs import_multi_head_attention(NodeContext& node) {
  refuse_feature(node.has_input(8) || node.has_input(9), "a cache that shares its buffer with the output");
  Qkv x = multi_head_operands(node);
  x.k = appended_to_cache(node.optional_input(6), x.k);
  x.v = appended_to_cache(node.optional_input(7), x.v);
  const Expr past = node.has_input(6) ? node.input(6).dim(2) : 0;
  const ScoreTerms terms = stated_score_terms(node, x, past, node.optional_input(4), node.optional_input(5));
  Array scores;
  const Array y = attend_heads(node, x, terms, node.wants_output(3) ? &scores : nullptr);
  return {y, x.k, x.v, scores};
}

/// `length` rows: the first `starts` [B, 1] of each sequence's cache, then those of `x`, then zeros.
Array written_to_cache(const Array& past, const Array& x, const Array& starts, const Expr& length) {
  const Array row = x.emitter().arange(length), rows = appended_to_cache(past, x);
  const Array is_filled = row < starts + x.dim(2);
  const Array source = where(row < starts, row, where(is_filled, row - starts + (rows.dim(2) - x.dim(2)), 0));
  const auto spread = [](const Array& by_row) { return unsqueeze(unsqueeze(by_row, 1), 3); };
  return where(spread(is_filled), take_along(rows, broadcast_to(spread(source), with_dim(x.shape(), 2, length)), 2), 0);
}

Qkv grouped_operands(NodeContext& node) {
  const int64_t heads = node.integer("num_heads"), groups = node.integer("kv_num_heads");
  if (groups < 1 || heads < groups || heads > any_size.max || heads % groups != 0) {
    fail_validation("{} key heads do not divide {} query heads", groups, heads);
  }
  if (node.has_input(1)) {
    const auto part = [&](size_t position, int64_t count) {
      return split_heads(node.input_of_rank(position, 3), count);
    };
    return {part(0, heads), part(1, groups), part(2, groups)};
  }
  const Array all = split_heads(node.input_of_rank(0, 3), heads + 2 * groups);
  return {slice(all, 1, 0, heads), slice(all, 1, heads, groups), slice(all, 1, heads + groups, groups)};
}

/// An RMS norm of each head, whose gain is the input `position`.
Array head_norm(NodeContext& node, const Array& x, size_t position, const std::string& epsilon) {
  const Array gain = conformed(node.input(position), {x.dim(3)}, "a norm's weights do not fit a head");
  return normalize(x, {{3}, node.real(epsilon, node.real("qk_norm_epsilon", 1e-6F)), false}) * gain;
}

/// A table of half the width for each position, as one for each element that RoPE turns.
Array rotary_table(NodeContext& node, size_t table, const Array& positions, bool interleaved) {
  const Array halves =
      conformed(node.input(table), node.input_of_rank(7, 2).shape(), "the sines do not fit the cosines");
  const Dims shape = {halves.dim(0), halves.dim(1) * 2};
  const Position at = identity_position(shape);
  const Array whole = reindex(halves, shape, {{at[0], interleaved ? floor_div(at[1], 2) : mod(at[1], halves.dim(1))}});
  return cast(take(whole, cast(positions, DataType::int64), 0), DataType::float32);
}

/// GroupQueryAttention as one node, which updates its caches in place where they are as long as `length`.
Outputs attend_to_cache(NodeContext& node, const Qkv& x, const Array& starts, const Array& ends, const Expr& length) {
  const float scale = node.real("scale", 0);
  const op::CachedAttention how = {.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(x.q.dim(3).offset())),
                                   .softcap = node.real("softcap", 0),
                                   .causal = node.flag("causal", true),
                                   .window = std::max<int64_t>(node.integer("local_window_size", -1), 0),
                                   .rotates = node.flag("do_rotary"),
                                   .interleaved = node.flag("rotary_interleaved"),
                                   .has_bias = node.has_input(10)};
  Arrays operands = {x.q, x.k, x.v};
  for (const size_t input : {3, 4}) {
    const Expr& held = node.input_of_rank(input, 4).dim(2);
    const Array past = conformed(node.input(input), with_dim(x.k.shape(), 2, held), "the cache does not fit");
    operands.push_back(pad(past, 2, 0, length - held));
  }
  operands.insert(operands.end(), {flattened(starts), flattened(checked_lengths(ends, length))});
  if (how.rotates) {
    const Array positions = node.has_input(9) ? node.input_of_rank(9, 2) : starts + node.emitter().arange(x.q.dim(2));
    for (const size_t input : {7, 8}) {
      const Array table = rotary_table(node, input, positions, how.interleaved);
      operands.push_back(broadcast_to(table, {x.q.dim(0), x.q.dim(2), table.dim(2)}));
    }
  }
  if (how.has_bias) {
    const Array bias = pad(cast(node.input_of_rank(10, 4), DataType::float32), 3, 0, length - node.input(10).dim(3));
    operands.push_back(broadcast_to(bias, with_dim(x.q.shape(), 3, length)));
  }
  const Arrays results = cached_attention(operands, how);
  return {join_heads(results[0]), results[1], results[2]};
}

Outputs import_group_query_attention(NodeContext& node) {
  Emitter& emitter = node.emitter();
  refuse_feature(node.has_input(12) || node.has_input(13), "a quantised cache");
  refuse_feature(node.has_input(16), "`query_seqlens`");
  refuse_feature(node.flag("sliding_window_cache"), "`sliding_window_cache`");
  refuse_feature(node.wants_output(3), "the output `output_qk`");
  Qkv x = grouped_operands(node);
  if (node.has_input(14) || node.has_input(15)) {
    x.q = head_norm(node, x.q, 14, "q_norm_epsilon");
    x.k = head_norm(node, x.k, 15, "k_norm_epsilon");
  }
  const Expr batch = x.q.dim(0), tokens = x.q.dim(2), capacity = node.has_input(3) ? node.input(3).dim(2) : 0;
  x.k = conformed(x.k, with_dim(x.q.shape(), 1, x.k.dim(1)), "the keys do not fit the queries");
  const Array last = conformed(flattened(node.input(5)), {batch}, "it needs one length a sequence");
  const Array ends = unsqueeze(cast(last, DataType::int64), 1) + 1;
  // A prompt that is padded on the right ends before its last token, and starts at 0.
  const Array starts = checked_lengths(maximum(ends - tokens, 0), capacity);
  const Expr total = node.size(6), length = max(total, capacity);
  emitter.require_at_most(tokens, total, "the total length is less than the number of new tokens");
  const bool has_sinks = node.has_input(11) || node.integer("smooth_softmax", 0) == 1;
  const bool has_fixed_tables = !node.flag("do_rotary") || node.input_of_rank(7, 2).dim(1).is_constant();
  if (node.has_input(3) && node.has_input(4) && !has_sinks && has_fixed_tables &&
      node.integer("local_window_size", -1) != 0 && suits_cached_attention(x.q, x.k, x.v)) {
    return attend_to_cache(node, x, starts, ends, length);
  }
  const Array positions = starts + emitter.arange(tokens);
  if (node.flag("do_rotary")) {
    const Array at = node.has_input(9) ? node.input_of_rank(9, 2) : positions;
    for (Array* part : {&x.q, &x.k})
      *part = rotate_at(*part, at, node.input(7), node.input(8), node.flag("rotary_interleaved"));
  }
  x.k = written_to_cache(node.optional_input(3), x.k, starts, length);
  x.v = written_to_cache(node.optional_input(4), x.v, starts, length);

  ScoreTerms terms = {.softcap = node.real("softcap", 0)};
  const Array key = emitter.arange(length), query = unsqueeze(unsqueeze(positions, 1), 3);
  terms.allow_only(key < placed_at(checked_lengths(ends, length), 0, 4));
  if (node.flag("causal", true)) terms.allow_only(key <= query);
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0) terms.allow_only(key > query - window);
  if (node.has_input(10)) terms.add(pad(node.input_of_rank(10, 4), 3, 0, length - node.input(10).dim(3)));
  if (node.has_input(11)) {
    terms.sinks = node.input_of_rank(11, 1);
  } else if (node.integer("smooth_softmax", 0) == 1) {
    terms.sinks = emitter.full(DataType::float32, {1}, 0);
  }
  return {attend_heads(node, x, terms), x.k, x.v};
}

}  // namespace

Family onnx_runtime_attention_operators() {
  constexpr int only = 1;
  static constexpr Operator table[] = {
      {"com.microsoft.Attention", only, import_contrib_attention,
       "No `do_rotary`, shared cache buffer, or mask of 4 axes or of 3B + 2 entries.", only},
      {"com.microsoft.GroupQueryAttention", only, import_group_query_attention,
       "No quantised or windowed cache, `query_seqlens` or `output_qk`. With sinks it is not fused, "
       "and its cache is copied.",
       only},
      {"com.microsoft.MultiHeadAttention", only, import_multi_head_attention,
       "No shared cache buffer, or mask of 3B + 2 entries. Not fused with the output `qk`.", only},
      {"com.microsoft.QAttention", only, import_qattention, "As Attention.", only},
  };
  return {"ONNX Runtime's attention", table};
}

}  // namespace ingot::frontend
