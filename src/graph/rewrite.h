#pragma once

#include <functional>

#include "graph/builder.h"

namespace ingot {

/// Rebuilds a graph node by node, which is how every pass works.
class Rewriter {
 public:
  /// Gives the values that replace a node of the old graph, or nothing to have the node copied.
  using Rule = std::function<std::optional<Values>(Rewriter&, const Node&)>;

  /// Applies `rule` to each node but the inputs, in order. Outputs must keep their types; checks are carried over.
  /// Subgraphs are left as they are.
  static Graph run(const Graph& graph, const Rule& rule);

  /// Its origin is that of the node in hand.
  Builder& builder() { return builder_; }
  /// What became of a value of the old graph that precedes the node in hand.
  Value operator[](Value old) const { return replacements_[old.id()]; }
  Values inputs_of(const Node& old) const;

 private:
  Builder builder_;
  Values replacements_;
};

/// Replaces each branch and loop body by what `transform` makes of it.
Graph transform_subgraphs(const Graph& graph, const std::function<Graph(const Graph&)>& transform);

}  // namespace ingot
