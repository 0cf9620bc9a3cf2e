// The tree ensembles of ai.onnx.ml, each read into a Forest.

#include <algorithm>
#include <cmath>

#include "base/reporter.h"
#include "base/text.h"
#include "import/operators.h"
#include "import/ops/ml/forest.h"
#include "import/ops/ml/scores.h"

namespace ingot::frontend {
namespace {

/// In the order of their numbers in TreeEnsemble.
constexpr std::array<std::string_view, 6> comparisons = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
constexpr int64_t membership = std::ssize(comparisons);

using Successors = std::array<int64_t, Forest::outcomes>;

Successors successors_for(int64_t comparison, int64_t yes, int64_t no, bool is_missing_true) {
  const int64_t missing = is_missing_true ? yes : no;
  switch (comparison) {
    case 0: return {yes, yes, no, missing};
    case 1: return {yes, no, no, missing};
    case 2: return {no, yes, yes, missing};
    case 3: return {no, no, yes, missing};
    case 4: return {no, yes, no, missing};
    case 5: return {yes, no, yes, yes};
    default: fail_validation("a node has the unknown mode {}", comparison);
  }
}

std::vector<double> reals_in(const Tensor& tensor) {
  std::vector<double> values(tensor.element_count());
  for (int64_t i = 0; i < tensor.element_count(); ++i) values[i] = element_at(tensor, i).real();
  return values;
}

/// Empty if the attribute is absent in both its forms.
std::vector<double> stated_reals(const NodeContext& node, const std::string& name) {
  if (node.has(name + "_as_tensor")) return reals_in(node.tensor(name + "_as_tensor"));
  const std::vector<float> values = node.reals(name, std::vector<float>());
  return {values.begin(), values.end()};
}

Shape stated_column(const NodeContext& node, const std::string& name, size_t count,
                    std::optional<int64_t> preset = {}) {
  const Shape values = preset && !node.has(name) ? Shape(count, *preset) : node.integers(name);
  if (values.size() != count) fail_validation("the attribute {} must hold {} numbers", quote(name), count);
  return values;
}

/// The older operators name nodes by tree and id. `prefix` starts the names of their votes' attributes.
Forest forest_by_ids(const NodeContext& node, const std::string& prefix, int64_t targets) {
  const std::vector<std::string> modes = node.texts("nodes_modes");
  const std::vector<double> thresholds = stated_reals(node, "nodes_values");
  const size_t count = modes.size();
  if (thresholds.size() != count) fail_validation("it needs one threshold a node");
  const Shape trees = stated_column(node, "nodes_treeids", count), ids = stated_column(node, "nodes_nodeids", count);
  Forest forest = {.targets = targets};
  std::map<std::pair<int64_t, int64_t>, int64_t> places;
  std::set<int64_t> seen;
  for (size_t i = 0; i < count; ++i) {
    poll_cancellation();
    if (!places.emplace(std::pair(trees[i], ids[i]), forest.add_leaf()).second) {
      fail_validation("tree {} has two nodes {}", trees[i], ids[i]);
    }
    if (seen.insert(trees[i]).second) forest.roots.push_back(static_cast<int64_t>(i));
  }
  const auto place_of = [&](int64_t tree, int64_t id) {
    poll_cancellation();
    const auto found = places.find({tree, id});
    if (found == places.end()) fail_validation("tree {} has no node {}", tree, id);
    return found->second;
  };

  const Shape features = stated_column(node, "nodes_featureids", count);
  const Shape yes = stated_column(node, "nodes_truenodeids", count),
              no = stated_column(node, "nodes_falsenodeids", count);
  const Shape missing = stated_column(node, "nodes_missing_value_tracks_true", count, 0);
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    const int64_t comparison = std::ranges::find(comparisons, modes[i]) - comparisons.begin();
    if (comparison == std::ssize(comparisons)) fail_validation("a node has the unknown mode {}", quote(modes[i]));
    forest.nodes[i] = {
        features[i], thresholds[i],
        successors_for(comparison, place_of(trees[i], yes[i]), place_of(trees[i], no[i]), missing[i] != 0)};
  }
  const std::vector<double> weights = stated_reals(node, prefix + "_weights");
  const auto of_votes = [&](const char* name) { return stated_column(node, prefix + name, weights.size()); };
  const Shape vote_trees = of_votes("_treeids"), leaves = of_votes("_nodeids"), vote_targets = of_votes("_ids");
  for (size_t i = 0; i < weights.size(); ++i) {
    forest.nodes[place_of(vote_trees[i], leaves[i])].votes.push_back({vote_targets[i], weights[i]});
  }
  return forest;
}

/// Scores before their transform, in float64 if the input or the thresholds are.
Array aggregated_votes(const NodeContext& node, const Forest& forest, std::string_view aggregate) {
  const bool is_double = node.input(0).type() == DataType::float64 || node.has("nodes_values_as_tensor");
  const Array x = cast(sample_rows(node), is_double ? DataType::float64 : DataType::float32);
  const Array scores = evaluate_forest(forest, x,
                                       aggregate == "MIN"   ? Reduction::min
                                       : aggregate == "MAX" ? Reduction::max
                                                            : Reduction::sum);
  return aggregate == "AVERAGE" ? scores / std::ssize(forest.roots) : scores;
}

Array with_base_values(const NodeContext& node, const Array& scores) {
  const std::vector<double> values = stated_reals(node, "base_values");
  if (values.empty()) return scores;
  return scores + conformed(cast(constant_vector(node, values), scores.type()), {scores.dim(1)},
                            "it needs one base value for each score");
}

Outputs import_tree_regressor(NodeContext& node) {
  const Forest forest = forest_by_ids(node, "target", node.integer("n_targets"));
  const Array scores =
      aggregated_votes(node, forest, node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
  return cast(transformed_scores(with_base_values(node, scores), stated_transform(node)), DataType::float32);
}

Outputs import_tree_classifier(NodeContext& node) {
  const Array labels = class_labels(node, "classlabels_int64s");
  Forest forest = forest_by_ids(node, "class", labels.count().offset());
  const Shape voted = node.integers("class_ids");
  const std::string_view transform = stated_transform(node);
  // Exporters give two classes one score, which is the second's whichever class the votes name.
  const bool has_one_score = forest.targets == 2 && std::set(voted.begin(), voted.end()).size() == 1;
  bool is_probability = transform == "NONE";
  if (has_one_score) {
    forest.targets = 1;
    for (Forest::Node& leaf : forest.nodes) {
      for (Forest::Vote& vote : leaf.votes) {
        vote.target = 0;
        is_probability = is_probability && vote.weight >= 0;
      }
    }
  }
  Array scores = with_base_values(node, aggregated_votes(node, forest, "SUM"));
  if (has_one_score) scores = concat({is_probability ? 1 - scores : -scores, scores}, 1);
  return {best_labels(labels, scores), cast(transformed_scores(scores, transform), DataType::float32)};
}

/// A test for membership in sorted `members`, as a binary search. `test` is the test for equality with any one.
Forest::Node search_node(Forest& forest, Forest::Node test, std::span<const double> members) {
  const size_t middle = members.size() / 2;
  const auto search_in = [&](std::span<const double> part, Forest::Outcome side) {
    if (part.empty()) return test.next[side];
    Forest::Node inner = search_node(forest, test, part);
    forest.nodes.push_back(std::move(inner));
    return std::ssize(forest.nodes) - 1;
  };
  const int64_t lower = search_in(members.first(middle), Forest::below);
  const int64_t upper = search_in(members.subspan(middle + 1), Forest::above);
  test.threshold = members[middle];
  test.next[Forest::below] = lower;
  test.next[Forest::above] = upper;
  return test;
}

/// TreeEnsemble names its inner nodes and its leaves by their places in two lists.
Forest forest_by_places(const NodeContext& node) {
  const std::vector<double> modes = reals_in(node.tensor("nodes_modes")),
                            splits = reals_in(node.tensor("nodes_splits"));
  const std::vector<double> weights = reals_in(node.tensor("leaf_weights"));
  const size_t count = modes.size();
  if (splits.size() != count || node.tensor("nodes_modes").type() != DataType::uint8) {
    fail_validation("it needs one uint8 mode and one threshold a node");
  }
  Forest forest = {std::vector<Forest::Node>(count), node.integers("tree_roots"), node.integer("n_targets")};
  const Shape targets = stated_column(node, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    const int64_t leaf = forest.add_leaf();
    forest.nodes[leaf].votes = {{targets[i], weights[i]}};
  }
  const auto branches = [&](const std::string& side) {
    Shape places = stated_column(node, "nodes_" + side + "nodeids", count);
    const Shape is_leaf = stated_column(node, "nodes_" + side + "leafs", count);
    for (size_t i = 0; i < count; ++i) {
      if (places[i] < 0 || places[i] >= std::ssize(is_leaf[i] != 0 ? weights : modes)) {
        fail_validation("node {} has no {} branch", i, side);
      }
      if (is_leaf[i] != 0) places[i] += std::ssize(modes);
    }
    return places;
  };
  const Shape yes = branches("true"), no = branches("false"), features = stated_column(node, "nodes_featureids", count);
  const Shape missing = stated_column(node, "nodes_missing_value_tracks_true", count, 0);
  std::vector<double> sets =
      node.has("membership_values") ? reals_in(node.tensor("membership_values")) : std::vector<double>();
  auto next_set = sets.begin();
  for (size_t i = 0; i < count; ++i) {
    const auto mode = static_cast<int64_t>(modes[i]);
    Forest::Node test = {features[i], splits[i],
                         successors_for(mode == membership ? 4 : mode, yes[i], no[i], missing[i] != 0)};
    if (mode == membership) {
      const std::span members(next_set, std::find_if(next_set, sets.end(), [](double x) { return std::isnan(x); }));
      if (members.empty()) fail_validation("node {} tests for membership in no values", i);
      next_set += std::min(std::ssize(members) + 1, sets.end() - next_set);
      std::ranges::sort(members);
      test = search_node(forest, test, members);
    }
    forest.nodes[i] = std::move(test);
  }
  return forest;
}

Outputs import_tree_ensemble(NodeContext& node) {
  constexpr std::array aggregates = {"AVERAGE", "SUM", "MIN", "MAX"};
  constexpr std::array transforms = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  const char* aggregate = aggregates[node.numbered_choice("aggregate_function", aggregates.size(), 1)];
  const char* transform = transforms[node.numbered_choice("post_transform", transforms.size(), 0)];
  return cast(transformed_scores(aggregated_votes(node, forest_by_places(node), aggregate), transform),
              node.input(0).type());
}

}  // namespace

Family ml_tree_operators() {
  static constexpr Operator table[] = {
      {"ai.onnx.ml.TreeEnsemble", 5, import_tree_ensemble,
       "Every sample takes as many steps as the deepest tree has levels. Above 16, it waits for the device.",
       latest_ml_opset},
      {"ai.onnx.ml.TreeEnsembleClassifier", 1, import_tree_classifier, "As TreeEnsemble.", latest_ml_opset},
      {"ai.onnx.ml.TreeEnsembleRegressor", 1, import_tree_regressor, "As TreeEnsemble.", latest_ml_opset},
  };
  return {"Classical models: trees", table};
}

}  // namespace ingot::frontend
