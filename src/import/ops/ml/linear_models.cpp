// The linear models and support vector machines of ai.onnx.ml.

#include <algorithm>
#include <numeric>

#include "import/array/control.h"
#include "import/operators.h"
#include "import/ops/ml/scores.h"

namespace ingot::frontend {
namespace {

Array float_samples(const NodeContext& node) {
  return cast(sample_rows(node), DataType::float32);
}

Array stated_matrix(const NodeContext& node, const std::string& name, int64_t rows) {
  const std::vector<float> values = node.reals(name);
  if (rows < 1 || values.empty() || std::ssize(values) % rows != 0) {
    fail_validation("the {} numbers of \"{}\" do not make {} rows", values.size(), name, rows);
  }
  return node.emitter().constant(Tensor::from({rows, std::ssize(values) / rows}, values));
}

Array stated_vector(const NodeContext& node, const std::string& name, const Expr& count) {
  return conformed(constant_vector(node, node.reals(name)), {count}, fmt::format("\"{}\" has the wrong length", name));
}

Array linear_scores(const NodeContext& node, int64_t targets) {
  const Array y = matmul(float_samples(node), transpose(stated_matrix(node, "coefficients", targets), {1, 0}));
  return node.has("intercepts") ? y + stated_vector(node, "intercepts", targets) : y;
}

Outputs import_linear_regressor(NodeContext& node) {
  return transformed_scores(linear_scores(node, node.integer("targets", 1)), stated_transform(node));
}

Outputs import_linear_classifier(NodeContext& node) {
  const Array labels = class_labels(node, "classlabels_ints");
  Array scores =
      linear_scores(node, node.has("intercepts") ? std::ssize(node.reals("intercepts")) : labels.count().offset());
  if (scores.dim(1) == 1) scores = concat({-scores, scores}, 1);
  return {best_labels(labels, scores), transformed_scores(scores, stated_transform(node))};
}

/// [samples, support vectors].
Array kernel_values(const NodeContext& node, int64_t count) {
  const std::string_view kind = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const std::vector<float> parameters = node.reals("kernel_params", std::vector<float>(3));
  if (parameters.size() != 3) fail_validation("the attribute \"kernel_params\" must hold 3 numbers");
  const double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  const Array vectors = stated_matrix(node, "support_vectors", count), given = float_samples(node);
  const Array x = conformed(given, {given.dim(0), vectors.dim(1)}, "the features do not fit the support vectors");
  if (kind == "RBF") {
    const Array gaps = unsqueeze(x, 1) - vectors;
    return apply(Function::exp, squeeze(sum(gaps * gaps, {2}), {2}) * -gamma);
  }
  const Array dots = matmul(x, transpose(vectors, {1, 0}));
  if (kind == "LINEAR") return dots;
  return kind == "POLY" ? apply(Function::pow, {dots * gamma + offset, degree})
                        : apply(Function::tanh, dots * gamma + offset);
}

Outputs import_svm_regressor(NodeContext& node) {
  const int64_t count = node.integer("n_supports", 0);
  const Array terms = count == 0 ? float_samples(node) : kernel_values(node, count);
  const Array y =
      matmul(terms, transpose(stated_matrix(node, "coefficients", 1), {1, 0})) + stated_vector(node, "rho", 1);
  if (node.flag("one_class")) return cast(where(y > 0, 1, -1), DataType::float32);
  return transformed_scores(y, stated_transform(node));
}

/// Each pair of classes i < j, in the order of the attributes.
struct ClassPairs {
  Array first, second;
};

ClassPairs class_pairs(const NodeContext& node, int64_t classes) {
  Shape first, second;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      first.push_back(i);
      second.push_back(j);
    }
  }
  return {constant_vector(node, first), constant_vector(node, second)};
}

/// Class probabilities from `wins` [samples, i, j], the probability of i against j, by the second method of Wu, Lin and
/// Weng (2004). It stops where libsvm does, since the result depends on that.
Array coupled_probabilities(const Array& wins) {
  constexpr int64_t most_sweeps = 100;
  Emitter& emitter = wins.emitter();
  const int64_t classes = wins.dim(1).offset();
  const Array losses = move_axis(wins, 1, 2), diagonal = squeeze(sum(losses * losses, {2}), {2});
  const Array q = where(equal(indices_along(wins, 1), indices_along(wins, 2)), unsqueeze(diagonal, 2), -wins * losses);
  const auto residuals = [&](const Array& p) {
    const Array qp = squeeze(sum(q * unsqueeze(p, 1), {2}), {2});
    return sum(p * qp, {1}) - qp;
  };
  const auto update_class = [&](const Array& i, const Arrays& p) -> Trip {
    const Array next = p[0] + where(equal(indices_along(p[0], 1), i), residuals(p[0]) / diagonal, 0);
    return {{next / sum(next, {1})}};
  };
  const auto sweep = [&](const Array&, const Arrays& p) -> Trip {
    const Array error = reduce(apply(Function::abs, residuals(p[0])), Reduction::max, {1});
    const Array is_open = error >= 0.005 / static_cast<double>(classes);
    return {.carried = {where(is_open, repeat(emitter, classes, p, update_class).carried[0], p[0])},
            .goes_on = sole_element(sum(cast(is_open, DataType::int64), {0})) > 0};
  };
  const Array uniform = emitter.full(DataType::float32, diagonal.shape(), 1 / static_cast<double>(classes));
  return loop(emitter.iota({}, most_sweeps), emitter.full(DataType::boolean, {}, 1), {uniform}, sweep).carried[0];
}

/// Platt's scaling of each pair's score, coupled.
Array class_probabilities(const NodeContext& node, const Array& scores, const ClassPairs& pairs, int64_t classes) {
  const Array logits =
      scores * stated_vector(node, "prob_a", scores.dim(1)) + stated_vector(node, "prob_b", scores.dim(1));
  const Array odds = clamp(apply(Function::sigmoid, -logits), 1e-7, 1 - 1e-7);
  const Array places = concat({pairs.first * classes + pairs.second, pairs.second * classes + pairs.first}, 0);
  const Array both = concat({odds, 1 - odds}, 1);
  const Array none = node.emitter().full(DataType::float32, {scores.dim(0), classes * classes}, 0);
  return coupled_probabilities(split_axis(put_along(none, broadcast_to(places, both.shape()), both, 1), 1, classes));
}

Outputs import_svm_classifier(NodeContext& node) {
  const Array labels = class_labels(node, "classlabels_ints");
  const Shape counts = node.integers("vectors_per_class", Shape());
  refuse_feature(counts.empty(), "a classifier without support vectors");
  const int64_t classes = std::ssize(counts);
  if (classes < 2 || std::ranges::min(counts) < 0 || std::ranges::max(counts) > any_size.max) {
    fail_validation("it needs the numbers of support vectors of at least two classes");
  }
  const Array offsets = stated_vector(node, "rho", classes * (classes - 1) / 2);
  const Array kernels = kernel_values(node, std::reduce(counts.begin(), counts.end()));
  const Array coefficients =
      conformed(transpose(stated_matrix(node, "coefficients", classes - 1), {1, 0}), {kernels.dim(1), classes - 1},
                "the coefficients do not fit the support vectors");
  // What the vectors of each class add to its contest with each other class.
  Arrays shares;
  for (int64_t start = 0; const int64_t count : counts) {
    shares.push_back(matmul(slice(kernels, 1, start, count), slice(coefficients, 0, start, count)));
    start += count;
  }
  const ClassPairs pairs = class_pairs(node, classes);
  const Array all = concat(shares, 1);
  Array scores = take(all, pairs.first * (classes - 1) + pairs.second - 1, 1) +
                 take(all, pairs.second * (classes - 1) + pairs.first, 1) + offsets;
  const Array winners = unsqueeze(where(scores > 0, pairs.first, pairs.second), 1);
  const Array wins = cast(equal(winners, unsqueeze(node.emitter().arange(classes), 1)), DataType::int64);
  if (node.has("prob_a") && !node.reals("prob_a").empty()) {
    scores = class_probabilities(node, scores, pairs, classes);
  } else if (classes == 2) {
    scores = concat({-scores, scores}, 1);
  }
  return {best_labels(labels, squeeze(sum(wins, {2}), {2})), transformed_scores(scores, stated_transform(node))};
}

}  // namespace

Family ml_linear_operators() {
  static constexpr Operator table[] = {
      {"ai.onnx.ml.LinearClassifier", 1, import_linear_classifier, "", latest_ml_opset},
      {"ai.onnx.ml.LinearRegressor", 1, import_linear_regressor, "", latest_ml_opset},
      {"ai.onnx.ml.SVMClassifier", 1, import_svm_classifier, "Waits for the device if it gives probabilities.",
       latest_ml_opset},
      {"ai.onnx.ml.SVMRegressor", 1, import_svm_regressor, "", latest_ml_opset},
  };
  return {"Classical models: linear models and SVMs", table};
}

}  // namespace ingot::frontend
