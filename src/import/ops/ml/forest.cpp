// All samples descend all trees together, one level at a time, by Gathers from tables of the nodes.

#include "import/ops/ml/forest.h"

#include <algorithm>

#include "import/array/control.h"
#include "import/operators.h"

namespace ingot::frontend {
namespace {

/// Up to this many targets, each leaf holds a weight for every one.
constexpr int64_t most_dense_targets = 16;
constexpr int64_t most_leaf_weights = int64_t{1} << 28;

void validate(const Forest& forest, const Array& x) {
  const auto require_below = [](int64_t index, int64_t count, std::string_view what) {
    if (index < 0 || index >= count) fail_validation("a tree names {} {}, of {}", what, index, count);
  };
  if (forest.roots.empty()) fail_validation("it has no trees");
  if (forest.targets < 1 || forest.targets > any_size.max) fail_validation("it has {} targets", forest.targets);
  for (const int64_t root : forest.roots) require_below(root, std::ssize(forest.nodes), "node");
  int64_t features = 0;
  for (const Forest::Node& node : forest.nodes) {
    for (const int64_t next : node.next) require_below(next, std::ssize(forest.nodes), "node");
    for (const Forest::Vote& vote : node.votes) require_below(vote.target, forest.targets, "target");
    require_below(node.feature, any_size.max, "feature");
    features = std::max(features, node.feature + 1);
  }
  x.emitter().require_at_most(features, x.dim(1), "the trees read more features than there are");
}

bool is_leaf(const Forest& forest, int64_t node) {
  return std::ranges::count(forest.nodes[node].next, node) == Forest::outcomes;
}

/// The most steps from any node to a leaf, by peeling off the nodes that no other leads to.
int64_t depth_of(const Forest& forest) {
  const int64_t count = std::ssize(forest.nodes);
  Shape parents(count), depths(count), ready;
  for (int64_t node = 0; node < count; ++node) {
    for (const int64_t next : forest.nodes[node].next) parents[next] += is_leaf(forest, node) ? 0 : 1;
  }
  for (int64_t node = 0; node < count; ++node) {
    if (parents[node] == 0) ready.push_back(node);
  }
  for (size_t done = 0; done < ready.size(); ++done) {
    const int64_t node = ready[done];
    if (is_leaf(forest, node)) continue;
    for (const int64_t next : forest.nodes[node].next) {
      depths[next] = std::max(depths[next], depths[node] + 1);
      if (--parents[next] == 0) ready.push_back(next);
    }
  }
  if (std::ssize(ready) < count) fail_validation("a tree has a cycle");
  return std::ranges::max(depths);
}

/// [nodes, width], filled with `fill` and then by `write(node, row)`.
template <typename T, typename Write>
Array node_table(const Forest& forest, Emitter& emitter, int64_t width, T fill, const Write& write) {
  Tensor table(data_type_of<T>(), {std::ssize(forest.nodes), width});
  std::fill_n(table.data<T>(), table.element_count(), fill);
  for (size_t node = 0; node < forest.nodes.size(); ++node) write(forest.nodes[node], table.data<T>() + node * width);
  return emitter.constant(table);
}

/// [samples, trees].
Array reached_leaves(const Forest& forest, const Array& x) {
  using Node = Forest::Node;
  Emitter& emitter = x.emitter();
  const Array features =
      node_table<int64_t>(forest, emitter, 1, 0, [](const Node& node, int64_t* row) { *row = node.feature; });
  const Array thresholds =
      node_table<double>(forest, emitter, 1, 0, [](const Node& node, double* row) { *row = node.threshold; });
  const Array successors = node_table<int64_t>(
      forest, emitter, Forest::outcomes, 0, [](const Node& node, int64_t* row) { std::ranges::copy(node.next, row); });
  const Array limits = flattened(cast(thresholds, x.type()));
  const auto descend = [&](const Array&, const Arrays& at) -> Trip {
    const Array value = take_along(x, take(flattened(features), at[0], 0), 1), limit = take(limits, at[0], 0);
    const Array outcome =
        where(value < limit, int{Forest::below},
              where(value > limit, int{Forest::above}, where(is_nan(value), int{Forest::missing}, int{Forest::same})));
    return {{take(flattened(successors), at[0] * int{Forest::outcomes} + outcome, 0)}};
  };
  const Array roots = emitter.constant(Tensor::from({std::ssize(forest.roots)}, forest.roots));
  return repeat(emitter, depth_of(forest), {broadcast_to(roots, {x.dim(0), roots.count()})}, descend).carried[0];
}

}  // namespace

int64_t Forest::add_leaf() {
  const int64_t leaf = std::ssize(nodes);
  nodes.emplace_back().next.fill(leaf);
  return leaf;
}

Array evaluate_forest(const Forest& forest, const Array& x, Reduction combine) {
  using Node = Forest::Node;
  validate(forest, x);
  Emitter& emitter = x.emitter();
  int64_t most_votes = 1;
  for (const Node& node : forest.nodes) most_votes = std::max(most_votes, std::ssize(node.votes));
  // A boosted classifier's leaves each vote for one of many classes.
  const bool is_dense = forest.targets <= std::max(most_dense_targets, 2 * most_votes);
  const int64_t width = is_dense ? forest.targets : most_votes;
  refuse_feature(std::ssize(forest.nodes) * width > most_leaf_weights, "a forest with over 2^28 weights");

  const double none = identity_of(combine, DataType::float64).real();
  const Array weights = node_table<double>(forest, emitter, width, none, [&](const Node& node, double* row) {
    for (int64_t slot = 0; const auto& [target, weight] : node.votes) {
      double& total = row[is_dense ? target : slot++];
      total = combine == Reduction::sum   ? total + weight
              : combine == Reduction::min ? std::min(total, weight)
                                          : std::max(total, weight);
    }
  });
  const Array leaves = reached_leaves(forest, x), votes = take(cast(weights, x.type()), leaves, 0);
  Array scores;
  if (is_dense) {
    scores = squeeze(reduce(votes, combine, {1}), {1});
  } else {
    const Array targets = node_table<int64_t>(forest, emitter, width, 0, [](const Node& node, int64_t* row) {
      std::ranges::transform(node.votes, row, &Forest::Vote::target);
    });
    scores = put_along(emitter.full(x.type(), {x.dim(0), forest.targets}, none),
                       merge_axes(take(targets, leaves, 0), 1), merge_axes(votes, 1), 1, combine);
  }
  return combine == Reduction::sum ? scores : where(equal(scores, none), 0, scores);
}

}  // namespace ingot::frontend
