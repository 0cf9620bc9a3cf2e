#include "import/operators.h"

namespace ingot::frontend {
namespace {

Array negative_log_likelihood(NodeContext& node, const Array& log_probabilities) {
  const Dims shape = with_dim(log_probabilities.shape(), 1, 1);
  const Array labels = conformed(unsqueeze(cast(node.input(1), DataType::int64), 1), shape, "the labels do not fit");
  const Array counts = node.has("ignore_index") ? ~equal(labels, node.integer("ignore_index"))
                                                : node.emitter().full(DataType::boolean, shape, 1);
  const Array classes = wrapped(where(counts, labels, 0), log_probabilities.dim(1));
  Array weights = cast(counts, log_probabilities.type());
  if (node.has_input(2)) weights = weights * take(node.input_of_rank(2, 1), classes, 0);
  const Array losses = where(counts, -take_along(log_probabilities, classes, 1) * weights, 0);

  const std::string_view reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return pick(losses, 1, 0);
  const Axes all = axis_range(0, losses.rank());
  return sole_element(reduction == "sum" ? sum(losses, all) : sum(losses, all) / sum(weights, all));
}

Outputs import_negative_log_likelihood_loss(NodeContext& node) {
  return negative_log_likelihood(node, node.input(0));
}

Outputs import_softmax_cross_entropy_loss(NodeContext& node) {
  const Array log_probabilities = log_softmax(node.input(0), 1);
  return {negative_log_likelihood(node, log_probabilities), log_probabilities};
}

}  // namespace

Family loss_operators() {
  static constexpr Operator table[] = {
      {"NegativeLogLikelihoodLoss", 12, in_float32<import_negative_log_likelihood_loss>},
      {"SoftmaxCrossEntropyLoss", 12, in_float32<import_softmax_cross_entropy_loss>},
  };
  return {"Losses", table};
}

}  // namespace ingot::frontend
