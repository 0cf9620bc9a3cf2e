#include "passes/recognize/attention_pattern.h"

#include <algorithm>

#include "base/data_type.h"
#include "passes/match.h"

namespace ingot::passes {
namespace {

constexpr int most_steps = 10;

bool is_bare_matmul(Value value) {
  const auto* matmul = value.as<op::MatMul>();
  return matmul != nullptr && matmul->epilogue == Epilogue{} && is_kernel_float(value.element());
}

/// The input of a node that only casts between float types or reshapes the leading axes.
Value before_regrouping(Value value) {
  if (value.is(Function::cast)) return is_kernel_float(value.input(0).element()) ? value.input(0) : Value();
  if (!is_reshape(value) || value.rank() < 2 || value.input(0).rank() < 2) return {};
  const bool keeps_matrices =
      std::equal(value.shape().end() - 2, value.shape().end(), value.input(0).shape().end() - 2);
  return keeps_matrices ? value.input(0) : Value();
}

/// The value whose NaNs `value` replaces by 0.
Value before_nan_guard(Value value, const Uses& uses) {
  if (!value.is(Function::select)) return {};
  const bool is_negated = value.input(0).is(Function::bit_not);
  const Value test = is_negated ? value.input(0).input(0) : value.input(0);
  const Value kept = value.input(is_negated ? 2 : 1);
  const bool guards = test.is(Function::equal) && test.input(0) == kept && test.input(1) == kept &&
                      uniform_number(value.input(is_negated ? 1 : 2)) == 0;
  return guards && uses.readers(kept).size() == 2 && !uses.is_output(kept) ? kept : Value();
}

/// The softmax along the axis that is `from_end` before the last.
Value find_softmax(Value weights, int from_end, const Uses& uses) {
  if (!uses.sole_reader(weights)) return {};
  for (int step = 0; step < most_steps && weights; ++step) {
    if (const auto* softmax = weights.as<op::Softmax>())
      return softmax->axis == weights.rank() - 1 - from_end ? weights : Value();
    const Value earlier = before_regrouping(weights);
    weights = earlier && uses.sole_reader(earlier) ? earlier : before_nan_guard(weights, uses);
  }
  return {};
}

/// Whether `number` lies so far below any ordinary score or bias that it can mark a mask within the bias.
bool is_mask_value(double number, DataType type) {
  return number <= (type == DataType::float16 ? -65504 : -1e9);
}

/// Matches QK' scaled by row, as with a learned temperature for each head.
std::optional<AttentionPattern> as_row_scaling(Value value, const Uses& uses) {
  for (int side = 0; side < (value.is(Function::mul) ? 2 : 1); ++side) {
    const Value scores = value.input(side);
    const bool is_by_row = !ElementRef::of(value).argument(1 - side).varies_along(value.rank() - 1);
    if (is_bare_matmul(scores) && uses.sole_reader(scores) && is_by_row && scores != value.input(1 - side)) {
      return AttentionPattern{scores, value};
    }
  }
  return std::nullopt;
}

std::optional<AttentionPattern> trace_scores(Value value, const Uses& uses, int steps_left) {
  if (steps_left == 0 || !uses.sole_reader(value)) return std::nullopt;
  if (is_bare_matmul(value)) return AttentionPattern{value};
  const auto through = [&](Value earlier, std::optional<ScoreStep> step) {
    std::optional<AttentionPattern> pattern = trace_scores(earlier, uses, steps_left - 1);
    if (pattern && step) pattern->steps.push_back(*step);
    return pattern;
  };
  using Kind = ScoreStep::Kind;

  if (const Value earlier = before_regrouping(value)) return through(earlier, {});
  if (const auto scaled = as_scaled(value); scaled && scaled->number > 0) {
    return through(scaled->value, ScoreStep{Kind::scale, {}, scaled->number});
  }
  if (value.is(Function::mul) || value.is(Function::div)) return as_row_scaling(value, uses);
  if (value.is(Function::sub)) return through(value.input(0), ScoreStep{Kind::add, value.input(1), -1});
  if (value.is(Function::add)) {
    auto pattern = through(value.input(0), ScoreStep{Kind::add, value.input(1), 1});
    return pattern ? pattern : through(value.input(1), ScoreStep{Kind::add, value.input(0), 1});
  }
  if (!value.is(Function::select)) return std::nullopt;
  for (const int side : {1, 2}) {
    const std::optional<double> masked_score = uniform_number(value.input(3 - side));
    if (!masked_score || !is_mask_value(*masked_score, value.element())) continue;
    return through(value.input(side),
                   ScoreStep{side == 1 ? Kind::keep_where : Kind::mask_where, value.input(0), *masked_score});
  }
  return std::nullopt;
}

/// The value whose matrices `value` transposes.
Value before_transposing(Value value, const Uses& uses) {
  const Value source = before_movement(value);
  if (!as_unguarded(value) || !uses.sole_reader(value) || source.rank() < 2 ||
      product(source.shape()) != product(value.shape()))
    return {};
  Dims shape = value.shape();
  Position position = identity_position(shape);
  std::swap(shape.end()[-2], shape.back());
  std::swap(position.end()[-2], position.back());
  const bool keeps_matrices = std::equal(shape.end() - 2, shape.end(), source.shape().end() - 2);
  return keeps_matrices && flatten(as_unguarded(value)->source, source.shape()) == flatten(position, shape) ? source
                                                                                                            : Value();
}

}  // namespace

std::optional<AttentionPattern> match_attention(Value result, const Uses& uses) {
  if (!is_bare_matmul(result)) return std::nullopt;
  const auto trace = [&](Value softmax) {
    return softmax ? trace_scores(softmax.input(0), uses, most_steps) : std::nullopt;
  };
  if (auto pattern = trace(find_softmax(result.input(0), 0, uses))) return pattern;

  const Value weights = result.input(1);
  if (weights.rank() != result.rank()) return std::nullopt;
  const Value upright = before_transposing(weights, uses);
  std::optional<AttentionPattern> pattern =
      trace(upright ? find_softmax(upright, 0, uses) : find_softmax(weights, 1, uses));
  if (!pattern || (!upright && pattern->row_scaling)) return std::nullopt;
  pattern->ends_transposed = true;
  pattern->has_keys_as_rows = !upright;
  return pattern;
}

}  // namespace ingot::passes
