#pragma once

#include "graph/graph.h"

// What lies between the two MatMuls of an attention.

namespace ingot::passes {

/// One operation on the scores. Its tensor can be reshaped to the scores' shape.
struct ScoreStep {
  enum class Kind { scale, add, keep_where, mask_where };

  Kind kind = Kind::scale;
  Value tensor = {};  ///< The term or the condition.
  double number = 0;  ///< The scale, the term's sign, or the score of a masked key.
  /// Set for an additive mask, a term of 0 or `number`. Unlike a select, it lets a NaN score through.
  bool is_added = false;

  bool is_mask() const { return kind == Kind::keep_where || kind == Kind::mask_where; }
  bool replaces() const { return is_mask() && !is_added; }
};

struct AttentionPattern {
  Value scores;  ///< The MatMul of the queries and the transposed keys.
  /// If set, a Map that multiplies or divides each row of `scores` by a number of its own, before the steps.
  Value row_scaling = {};
  std::vector<ScoreStep> steps = {};
  /// The last MatMul is of the transposed values and the transposed weights, and gives the result's transpose.
  bool ends_transposed = false;
  bool has_keys_as_rows = false;  ///< The scores are transposed too, so the softmax runs down their columns.
};

/// The attention that ends in the MatMul `result`, unless something else needs its scores or its weights.
std::optional<AttentionPattern> match_attention(Value result, const Uses& uses);

}  // namespace ingot::passes
