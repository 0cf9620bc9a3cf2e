#pragma once

#include "graph/graph.h"

// What lies between the two MatMuls of an attention.

namespace ingot::passes {

/// One change to the scores. Its tensor is a reshape away from the scores' shape.
struct ScoreStep {
  enum class Kind { scale, add, keep_where, hide_where };

  Kind kind = Kind::scale;
  Value tensor = {};  ///< The term or the condition.
  double number = 0;  ///< The scale, the term's sign, or the score of a hidden key.
};

struct AttentionPattern {
  Value scores;  ///< The product of the queries and the transposed keys.
  /// If set, a Map that multiplies or divides each row of `scores` by a number of its own, before the steps.
  Value row_scaling = {};
  std::vector<ScoreStep> steps = {};
};

/// The attention that ends in the MatMul `result`, unless something else needs its scores or its weights.
std::optional<AttentionPattern> match_attention(Value result, const Uses& uses);

}  // namespace ingot::passes
