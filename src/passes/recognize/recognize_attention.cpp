#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/recognize/attention_pattern.h"
#include "passes/recognize/pattern_origin.h"

namespace ingot::passes {
namespace {

/// `x` without the positive factors that were applied to it, before or after its movement. They go into `scale`.
Value without_scale(Builder& builder, Value x, double& scale) {
  while (true) {
    const ElementRef element = ElementRef::of(x).at_source();
    const std::optional<WithNumber> scaled = as_scaled(element.value);
    if (!scaled || scaled->number <= 0) return x;
    scale *= scaled->number;
    x = builder.reindex(scaled->value, x.shape(), {element.position});
  }
}

Value transposed_if(bool condition, Builder& builder, Value matrices) {
  Axes order(matrices.rank());
  std::iota(order.begin(), order.end(), 0);
  if (condition) std::swap(order.end()[-2], order.back());
  return builder.transpose(matrices, order);
}

/// The number of heads. Any divisor of the number of matrices in `q` is correct, but the one that the queries were laid
/// out with lets them be read in place.
Expr count_heads(Value q, Value keys) {
  const int last = q.rank() - 3;
  if (last < 0) return 1;
  if (last >= 2 && !ElementRef::of(keys).at_source().varies_along(last)) return q.shape()[last - 1] * q.shape()[last];
  if (last >= 1) return q.shape()[last];
  const Expr matrix = Expr::index(0, q.shape()[0]);
  Expr heads = q.shape()[0].is_constant() ? q.shape()[0] : 1;
  for (const Expr& coordinate : ElementRef::of(q).at_source().position) {
    for_each_division(coordinate, [&](const Atom& division) {
      if (division.left == matrix && exact_quotient(q.shape()[0], division.right)) heads = division.right;
    });
  }
  return heads;
}

/// The GQA group size: how many neighbouring heads share keys and values. The tensors have rank 4.
int64_t gqa_group_size(const Values& tensors) {
  const int64_t heads = tensors[0].shape()[1].constant().value_or(1);
  for (int64_t repeats = std::min<int64_t>(heads, 256); repeats > 1; --repeats) {
    const auto is_repeated = [&](Value tensor) {
      const Dims& shape = tensor.shape();
      const Dims grouped = {shape[0], heads / repeats, repeats, shape[2], shape[3]};
      return !ElementRef::reshaped(tensor, grouped).at_source().varies_along(2);
    };
    if (heads % repeats == 0 && std::ranges::all_of(tensors, is_repeated)) return repeats;
  }
  return 1;
}

/// The period along the batch axis of a tensor with the scores' shape, if it is a constant.
std::optional<int64_t> period_of(Value tensor) {
  const ElementRef element = ElementRef::of(tensor).at_source();
  if (!element.varies_along(0)) return 1;
  std::optional<int64_t> period;
  const auto try_period = [&](const Atom& division) {
    const std::optional<int64_t> length = division.right.constant();
    if (period || !length || !exact_quotient(tensor.shape()[0], *length)) return;
    Position wrapped = identity_position(tensor.shape());
    wrapped[0] = mod(wrapped[0], *length);
    if (at_position(element.position, wrapped) == element.position) period = length;
  };
  for (const Expr& coordinate : element.position) for_each_division(coordinate, try_period);
  return period;
}

/// Whether `step` is a mask that lets query s see just keys 0 to s.
bool is_causal(const ScoreStep& step) {
  if (!step.is_mask()) return false;
  const ElementRef element = ElementRef::of(step.tensor).at_source();
  const auto* iota = element.value.as<op::Iota>();
  if (iota == nullptr) return false;
  const Position here = identity_position(step.tensor.shape());
  const Expr condition = at_position(iota->value, element.position);
  const Expr kept = step.kind == ScoreStep::Kind::keep_where ? condition : 1 - condition;
  return kept == is_less(here[3], here[2] + 1) || kept == 1 - is_less(here[2], here[3]);
}

/// Combines the operations on the scores into one scale and one bias. A masked key's bias replaces its score.
class BiasBuilder {
 public:
  BiasBuilder(Rewriter& rewriter, const AttentionPattern& pattern, const Dims& scores)
      : builder_(rewriter.builder()), type_{DataType::float32, scores} {
    for (ScoreStep step : pattern.steps) {
      if (step.tensor)
        step.tensor =
            builder_.reshape(transposed_if(pattern.has_keys_as_rows, builder_, rewriter[step.tensor]), scores);
      take(step);
    }
    causal_ = remove_causal_masks();
    type_.shape[0] = common_period();
    for (const ScoreStep& step : steps_) apply(step);
  }

  Value bias() const { return bias_; }

  /// For scores that were multiplied by `scale` before the steps. Unset if one node cannot do the steps.
  std::optional<op::Attention> attention(double scale) const {
    op::Attention how = {static_cast<float>(scale * scale_), bool(bias_), causal_};
    // Halved, so that neither a later term nor rounding the bias to 16 bits lifts a masked key above the limit.
    if (highest_fill_) how.mask_limit = static_cast<float>(*highest_fill_ / 2);
    const bool is_unambiguous = !highest_fill_ || how.mask_limit <= (has_terms_ ? highest_limit_beside_terms : -1);
    return std::isnormal(how.scale) && is_unambiguous ? std::optional(how) : std::nullopt;
  }

 private:
  /// An added term below the limit would replace its score too. That is safe only if the term dwarfs any score.
  static constexpr float highest_limit_beside_terms = -3e4;

  /// Returns whether there were any. The causal flag acts last, and as a mask of -inf.
  bool remove_causal_masks() {
    // With other masks present, a finite causal mask differs from the flag in rows that those mask fully.
    const bool is_alone = std::ranges::count_if(steps_, [](const ScoreStep& step) { return bool(step.tensor); }) == 1;
    bool found = false;
    for (auto step = steps_.end(); step != steps_.begin();) {
      const ScoreStep mask = as_mask(*--step);
      if ((is_alone || std::isinf(mask.number)) && is_causal(mask)) {
        step = steps_.erase(step);
        found = true;
      } else if (step->replaces() && !std::isinf(step->number)) {
        break;  // Its finite fill overwrites what earlier masks did.
      }
    }
    return found;
  }

  /// Converts an added term that is 0 or hugely negative back to the mask that it was made from.
  ScoreStep as_mask(const ScoreStep& step) {
    if (step.kind != ScoreStep::Kind::add || step.number != 1) return step;
    const ElementRef term = ElementRef::of(step.tensor).at_source();
    if (!term.value.is(Function::select)) return step;
    for (const int side : {1, 2}) {
      const double masked_score = uniform_number(term.value.input(3 - side)).value_or(0);
      if (uniform_number(term.value.input(side)) != 0 || masked_score > -6e4) continue;
      const Value condition = builder_.reindex(term.value.input(0), step.tensor.shape(), {term.position});
      return {side == 1 ? ScoreStep::Kind::keep_where : ScoreStep::Kind::mask_where, condition, masked_score, true};
    }
    return step;
  }

  /// A -inf mask that combines two conditions is split in two, since one of them may be the causal mask.
  void take(const ScoreStep& step) {
    const ScoreStep mask = as_mask(step);
    const bool keeps = mask.kind == ScoreStep::Kind::keep_where;
    if (mask.is_mask() && std::isinf(mask.number)) {
      const ElementRef both = ElementRef::of(mask.tensor).at_source();
      if (both.value.is(keeps ? Function::bit_and : Function::bit_or)) {
        for (const Value part : both.value.node().inputs) {
          steps_.push_back(
              {mask.kind, builder_.reindex(part, type_.shape, {both.position}), mask.number, mask.is_added});
        }
        return;
      }
    }
    steps_.push_back(step);
  }

  Expr common_period() const {
    int64_t common = 1;
    for (const ScoreStep& step : steps_) {
      const std::optional<int64_t> period = step.tensor ? period_of(step.tensor) : 1;
      if (!period) return type_.shape[0];
      common = std::lcm(common, *period);
    }
    return common;
  }

  void apply(const ScoreStep& step) {
    using Kind = ScoreStep::Kind;
    if (step.kind == Kind::scale) {
      scale_ *= step.number;
      if (bias_) bias_ = scale_by(builder_, bias_, step.number);
      if (highest_fill_) *highest_fill_ *= step.number;
      return;
    }
    if (step.replaces()) highest_fill_ = std::max(highest_fill_.value_or(step.number), step.number);
    has_terms_ = has_terms_ || !step.replaces();
    const Value tensor = builder_.reindex(step.tensor, type_.shape, {identity_position(type_.shape)});
    if (step.kind == Kind::add) {
      const Value term = scale_by(builder_, builder_.cast(tensor, type_.element), step.number);
      bias_ = bias_ ? builder_.map(Function::add, {bias_, term}) : term;
    } else {
      Values choices = {tensor, bias_ ? bias_ : builder_.full(type_, 0), builder_.full(type_, step.number)};
      if (step.kind == Kind::mask_where) std::swap(choices[1], choices[2]);
      bias_ = builder_.map(Function::select, choices);
    }
  }

  Builder& builder_;
  std::vector<ScoreStep> steps_;
  Type type_;
  double scale_ = 1;
  bool causal_ = false;
  bool has_terms_ = false;
  std::optional<double> highest_fill_;  ///< The highest score that a mask gives a masked key.
  Value bias_;
};

/// The right operand of a MatMul as [batch, heads, rows, columns].
Value per_head(Builder& builder, Value matrices, const Expr& batch, const Expr& heads) {
  const Dims shape = {batch, heads, matrices.shape()[matrices.rank() - 2], matrices.shape().back()};
  return matrices.rank() == 2 ? builder.broadcast(matrices, shape) : builder.reshape(matrices, shape);
}

/// Scaling a row of the scores is scaling its query.
Value scale_rows(Rewriter& rewriter, Value q, const AttentionPattern& pattern) {
  const Value scaling = pattern.row_scaling;
  Position first_key = identity_position(q.shape());
  first_key.back() = 0;
  const Value factors = rewriter[scaling.input(scaling.input(0) == pattern.scores ? 1 : 0)];
  Builder& builder = rewriter.builder();
  return builder.map(scaling.as<op::Map>()->function, {q, builder.reindex(factors, q.shape(), {first_key})});
}

/// The value that `x` was cast from, before or after its movement, if that has the type `element`.
Value before_cast_from(Builder& builder, Value x, DataType element) {
  if (x.element() == element) return x;
  const ElementRef source = ElementRef::of(x).at_source();
  if (!source.value.is(Function::cast) || source.value.input(0).element() != element) return {};
  return builder.reindex(source.value.input(0), x.shape(), {source.position});
}

/// A very wide head does not fit in registers, so fusing it repeats work. That pays only if the scores may be huge.
bool is_better_unfused(Value scores) {
  constexpr int64_t widest_head = 256;
  double most_scores = 1;
  for (const Expr& size : scores.shape()) most_scores *= static_cast<double>(size.range().max);
  return scores.input(0).shape().back().range().min > widest_head && most_scores <= 0x1p26;
}

Value build_attention(Rewriter& rewriter, Value result, const AttentionPattern& pattern) {
  Builder& builder = rewriter.builder();
  if (is_better_unfused(pattern.scores)) return {};
  double scale = 1;
  const auto factor = [&](int side) {
    const Value operand = rewriter[pattern.scores.input(pattern.has_keys_as_rows ? 1 - side : side)];
    return transposed_if(pattern.has_keys_as_rows, builder, without_scale(builder, operand, scale));
  };
  Value q = factor(0);
  Value k = factor(1);
  if (q.rank() < k.rank()) return {};
  const Expr heads = count_heads(q, k);
  if (pattern.row_scaling) q = scale_rows(rewriter, q, pattern);
  const std::optional<Expr> batch = exact_quotient(product(std::span(q.shape()).first(q.rank() - 2)), heads);
  if (!batch) return {};

  q = per_head(builder, q, *batch, heads);
  k = builder.transpose(per_head(builder, k, *batch, heads), {0, 1, 3, 2});
  Value v = per_head(
      builder, transposed_if(pattern.ends_transposed, builder, rewriter[result.input(pattern.ends_transposed ? 0 : 1)]),
      *batch, heads);
  // A model that is stored in 16 bits may widen its scores, and its values to match.
  if (const Value narrow = before_cast_from(builder, v, q.element())) v = narrow;
  if (v.element() != q.element()) {
    for (Value* operand : {&q, &k, &v}) *operand = builder.cast(*operand, DataType::float32);
  }
  if (const int64_t repeats = gqa_group_size({k, v}); repeats > 1) {
    k = builder.slice(k, 1, 0, floor_div(heads, repeats), repeats);
    v = builder.slice(v, 1, 0, floor_div(heads, repeats), repeats);
  }

  const BiasBuilder bias(rewriter, pattern, {*batch, heads, q.shape()[2], k.shape()[2]});
  const std::optional<op::Attention> how = bias.attention(scale);
  if (!how) return {};
  Values inputs = {q, k, v};
  if (how->has_bias) inputs.push_back(bias.bias());
  attribute_to_pattern(builder, pattern.scores, result);
  add_origin(builder, pattern.scores);
  const Value attended = transposed_if(pattern.ends_transposed, builder, builder.attention(inputs, *how));
  return builder.cast(builder.reshape(attended, result.shape()), result.element());
}

}  // namespace

Graph recognize_attention(const Graph& graph) {
  const Uses& uses = graph.uses();
  const ValueSet constants = constant_values(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) {
    const std::optional<AttentionPattern> pattern = match_attention(old, uses);
    if (!pattern) return Value();
    // Two constant matrices around a softmax are weights, not keys and values.
    const Value keys = pattern->scores.input(1);
    return keys.rank() == 2 && constants.contains(keys) ? Value() : build_attention(rewriter, old, *pattern);
  });
}

}  // namespace ingot::passes
