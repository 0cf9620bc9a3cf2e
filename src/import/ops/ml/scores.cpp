#include "import/ops/ml/scores.h"

#include <cmath>

#include "import/operators.h"

namespace ingot::frontend {

Array sample_rows(const NodeContext& node) {
  return node.input(0).rank() == 1 ? unsqueeze(node.input(0), 0) : node.input_of_rank(0, 2);
}

std::string_view stated_transform(const NodeContext& node) {
  return node.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Array transformed_scores(const Array& scores, std::string_view transform) {
  refuse_feature(transform == "PROBIT", "the transform PROBIT");
  if (transform == "LOGISTIC") return apply(Function::sigmoid, scores);
  if (transform == "SOFTMAX") return softmax(scores, 1);
  if (transform != "SOFTMAX_ZERO") return scores;
  const Array counts = apply(Function::abs, scores) > 1e-7;
  return where(counts, softmax(where(counts, scores, -HUGE_VAL), 1), 0);
}

Array class_labels(const NodeContext& node, const std::string& name) {
  if (!node.has(name) && node.has("classlabels_strings")) {
    fail(Code::unsupported, Remedy{"train it on integer labels"}, "its labels are strings, which are not supported");
  }
  return constant_vector(node, node.integers(name));
}

Array best_labels(const Array& labels, const Array& scores) {
  labels.emitter().require_at_most(1, labels.count(), "it has no labels");
  labels.emitter().require_equal(scores.dim(1), labels.count(), "it needs one score for each label");
  return take(labels, squeeze(arg_extreme(scores, Reduction::max, 1), {1}), 0);
}

}  // namespace ingot::frontend
