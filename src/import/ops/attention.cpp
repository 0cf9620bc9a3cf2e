#include <cmath>

#include "import/array/control.h"
#include "import/array/heads.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

struct Bias {
  Array values;           ///< Broadcastable to [B, H, S, T]; absent if the node has no mask of any kind.
  bool has_mask = false;  ///< Whether -inf replaces a score, as it does unless it comes from a float mask alone.
};

void allow_only(Bias& bias, const Array& allowed, DataType type) {
  bias = {where(allowed, bias.values ? bias.values : allowed.emitter().full(type, {}, 0), -HUGE_VAL), true};
}

Bias stated_mask(NodeContext& node, const Dims& scores, DataType type) {
  Bias bias;
  if (!node.has_input(3)) return bias;
  if (const Array mask = node.input(3); mask.type() == DataType::boolean) {
    allow_only(bias, mask, type);
  } else {
    bias.values = cast(mask, type);
  }
  Array& values = bias.values;
  if (node.opset() >= 24) {
    node.emitter().require_at_most(values.dim(-1), scores[3], "the mask is longer than the keys");
    bias.has_mask = bias.has_mask || values.dim(-1) != scores[3];
    values = pad(values, -1, 0, scores[3] - values.dim(-1), -HUGE_VAL);
  }
  values = broadcast_to(values, with_dim(scores, 0, values.rank() == 4 && values.dim(0) != 1 ? scores[0] : 1));
  return bias;
}

/// How many keys before and after its own position a query sees. Unset for all.
struct KeyWindow {
  std::optional<int64_t> left, right;
};

KeyWindow stated_window(NodeContext& node) {
  const auto bound = [&](const std::string& name) {
    const int64_t size = node.integer(name, -1);
    if (size < -1) fail_validation("its `{}` is {}", name, size);
    return size == -1 ? std::nullopt : std::optional(std::min(size, any_size.max));
  };
  return {bound("left_window_size"), node.flag("is_causal") ? 0 : bound("right_window_size")};
}

Bias attention_bias(NodeContext& node, const Dims& scores, DataType type, const Expr& past, const KeyWindow& window) {
  Emitter& emitter = node.emitter();
  Bias bias = stated_mask(node, scores, type);
  const Array keys = emitter.arange(scores[3]), queries = unsqueeze(emitter.arange(scores[2]), 1);
  Array positions = queries + past;
  if (node.has_input(6)) {
    // The last query is at the last key that counts.
    const Array ends = placed_at(conformed(node.input(6), {scores[0]}, "it needs one length a batch"), 0, 4);
    positions = queries + (ends - scores[2]);
    if (window.right != 0) allow_only(bias, keys < ends, type);
  }
  if (window.left) allow_only(bias, keys >= positions - *window.left, type);
  if (window.right) allow_only(bias, keys <= (window.right == 0 ? positions : positions + *window.right), type);
  if (Array& values = bias.values)
    values = broadcast_to(values, with_dim(scores, 0, values.rank() == 4 ? values.dim(0) : 1));
  return bias;
}

struct AttentionResult {
  Array result;
  Array scores = {};  ///< At the stage that `qk_matmul_output_mode` names.
};

/// Decomposed attention, for what `op::Attention` cannot express.
AttentionResult decomposed_attention(NodeContext& node, const Array& q, const Array& k, const Array& v,
                                     const Bias& bias) {
  Array scores = matmul(promoted(q), move_axis(promoted(repeat_heads(k, q.dim(1))), 2, 3));
  scores = node.has("scale") ? scores * node.real("scale")
                             : scores / apply(Function::sqrt, cast(node.emitter().iota({}, q.dim(3)), scores.type()));
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (const double cap = node.real("softcap", 0); cap > 0) scores = apply(Function::tanh, scores / cap) * cap;
  Array masked = bias.values ? scores + promoted(bias.values) : scores;
  if (bias.has_mask) masked = where(equal(bias.values, -HUGE_VAL), -HUGE_VAL, masked);
  const Array weights = where(equal(reduce(masked, Reduction::max, {3}), -HUGE_VAL), 0, softmax(masked, 3));
  return {matmul(cast(weights, v.type()), repeat_heads(v, q.dim(1))), cast(stage == 3   ? weights
                                                                           : stage == 2 ? masked
                                                                                        : scores,
                                                                           q.type())};
}

/// Attention to two caches that TensorScatter has just written, as one node that writes them too. Absent for any other.
Array attend_in_place(NodeContext& node, const Array& q) {
  Emitter& emitter = node.emitter();
  if (!node.has_input(6) || node.has_input(4) || node.wants_output(3) || emitter.frame().parent != nullptr) return {};
  const KeyWindow window = stated_window(node);
  if (window.right > 0) return {};
  auto& writes = emitter.cache_writes();
  const auto key_write = writes.find(node.input(1).value().id()), value_write = writes.find(node.input(2).value().id());
  if (key_write == writes.end() || value_write == writes.end() || key_write == value_write) return {};
  CacheWrite &k = key_write->second, &v = value_write->second;
  if (k.starts.value() != v.starts.value() || k.update.dim(2) != q.dim(2) || v.update.dim(2) != q.dim(2) ||
      !suits_cached_attention(q, k.update, v.update)) {
    return {};
  }
  const Expr &batch = q.dim(0), &capacity = k.cache.dim(2);
  const Array starts = checked_lengths(broadcast_to(k.starts, {batch}), capacity - q.dim(2));
  Arrays operands = {q, k.update, v.update, k.cache, v.cache, starts, cast(node.input(6), DataType::int64)};
  const Dims scores = with_dim(q.shape(), 3, capacity);
  if (node.has_input(3)) {
    operands.push_back(broadcast_to(cast(stated_mask(node, scores, q.type()).values, DataType::float32), scores));
  }
  const Arrays results =
      cached_attention(operands, {.scale = node.real("scale", 1 / std::sqrt(static_cast<float>(q.dim(3).offset()))),
                                  .softcap = node.real("softcap", 0),
                                  .causal = window.right == 0,
                                  .window = window.left.value_or(-1) + 1,
                                  .counts_from_end = true,
                                  .has_bias = node.has_input(3)});
  k.replacement = results[1];
  v.replacement = results[2];
  return results[0];
}

Outputs import_attention(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const bool is_packed = node.input(0).rank() == 3;
  const auto heads = [&](size_t position, const std::string& count) {
    return is_packed ? split_heads(node.input_of_rank(position, 3), node.integer(count))
                     : node.input_of_rank(position, 4);
  };
  const Array q = heads(0, "q_num_heads");
  Array k = heads(1, "kv_num_heads"), v = heads(2, "kv_num_heads");
  if (const Array y = attend_in_place(node, q)) return {y, k, v};
  const Expr past = node.has_input(4) ? node.input(4).dim(2) : 0;
  if (node.has_input(4)) k = concat({node.input(4), k}, 2);
  if (node.has_input(5)) v = concat({node.input(5), v}, 2);
  k = conformed(k, {q.dim(0), k.dim(1), k.dim(2), q.dim(3)}, "the keys do not fit the queries");
  v = conformed(v, with_dim(k.shape(), 3, v.dim(3)), "the values do not fit the keys");

  const bool is_plain = node.real("softcap", 0) <= 0 && !node.wants_output(3) && q.type() == v.type() &&
                        q.type() != DataType::float64 && q.dim(3).is_constant();
  KeyWindow window = stated_window(node);
  const bool is_plainly_causal = window.right == 0 && is_plain && past == 0 && !node.has_input(6);
  if (is_plainly_causal) window.right.reset();
  const Bias bias = attention_bias(node, with_dim(q.shape(), 3, k.dim(2)), q.type(), past, window);
  AttentionResult attended;
  if (is_plain) {
    Values inputs = {q.value(), k.value(), v.value()};
    if (bias.values) inputs.push_back(bias.values.value());
    const float scale = node.real("scale", 1 / std::sqrt(static_cast<float>(q.dim(3).offset())));
    const op::Attention how = {scale, static_cast<bool>(bias.values), is_plainly_causal,
                               bias.has_mask ? -HUGE_VALF : 0};
    attended.result = emitter.wrap(emitter.builder().attention(inputs, how));
  } else {
    attended = decomposed_attention(node, q, k, v, bias);
  }
  const Array y = cast(attended.result, q.type());
  return {is_packed ? join_heads(y) : y, k, v, attended.scores};
}

Outputs import_rotary_embedding(NodeContext& node) {
  const bool is_packed = node.input(0).rank() == 3;
  const Array x = is_packed ? split_heads(node.input(0), node.integer("num_heads")) : node.input_of_rank(0, 4);
  const int64_t named = node.integer("rotary_embedding_dim", 0);
  const Expr half = floor_div(named > 0 ? Expr(named) : x.dim(3), 2);
  const auto table = [&](size_t position) {
    const Array cache = node.input(position);
    return node.has_input(3) ? take(cache, wrapped(node.input(3), cache.dim(0)), 0) : cache;
  };
  const Array cos = table(1), sin = table(2);
  const Array y = rotate_heads(x, cos, sin, half, node.flag("interleaved"));
  return is_packed ? join_heads(y) : y;
}

Outputs import_linear_attention(NodeContext& node) {
  Emitter& emitter = node.emitter();
  const std::string_view rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t heads = node.integer("kv_num_heads");
  const auto by_head = [&](size_t position, const Expr& count) {
    return split_heads(cast(node.input_of_rank(position, 3), DataType::float32), count);
  };
  const Array q = by_head(0, node.integer("q_num_heads")), k = by_head(1, heads), v = by_head(2, heads);
  const Array decay = rule.starts_with("gated") ? apply(Function::exp, by_head(4, heads)) : Array();
  const Array rate = rule.ends_with("delta") ? by_head(5, node.input(5).dim(2)) : Array();
  const Dims state_shape = {q.dim(0), heads, k.dim(3), v.dim(3)};
  const Array start = node.has_input(3)
                          ? conformed(cast(node.input(3), DataType::float32), state_shape, "the state does not fit")
                          : emitter.full(DataType::float32, state_shape, 0);

  const auto step = [&](const Array& time, const Arrays& carried) -> Trip {
    const auto column = [&](const Array& x) { return unsqueeze(take(x, time, 2), 3); };
    Array state = decay ? carried[0] * column(decay) : carried[0];
    Array written = move_axis(column(v), 2, 3);
    if (rate) written = column(rate) * (written - sum(state * column(k), {2}));
    state = state + column(k) * written;
    return {{state}, {pick(sum(repeat_heads(state, q.dim(1)) * column(q), {2}), 2, 0)}};
  };
  const LoopResults run = repeat(emitter, q.dim(2), {start}, step);
  const Array read = merge_axes(move_axis(run.stacked[0], 0, 1), 2);
  const double scale = node.real("scale", 0);
  const Array y =
      scale != 0 ? read * scale : read / apply(Function::sqrt, cast(emitter.iota({}, q.dim(3)), read.type()));
  return {cast(y, node.input(0).type()), cast(run.carried[0], node.input(node.has_input(3) ? 3 : 0).type())};
}

}  // namespace

Family attention_operators() {
  static constexpr Operator table[] = {
      {"Attention", 23, import_attention,
       "Not fused with `softcap`, or when the scores are an output. With `nonpad_kv_seqlen`, the last query is at the "
       "last valid key, as ONNX specifies since its release 1.23."},
      {"LinearAttention", 27, import_linear_attention, "Runs one token at a time."},
      {"RotaryEmbedding", 23, import_rotary_embedding},
  };
  return {"Attention", table};
}

}  // namespace ingot::frontend
