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
  /// Subgraphs are left as they are. The new graph is built lazily: if no rule asks for any of it, `graph` itself is
  /// returned, at the cost of one look at each node.
  static Graph run(const Graph& graph, const Rule& rule);

  /// Its origin is that of the current node.
  Builder& builder();
  /// The replacement for a value of the old graph that precedes the current node.
  Value operator[](Value old);
  Values inputs_of(const Node& old);
  /// As `[]`, but for inspection only: until building starts, it returns `old` itself.
  Value peek(Value old) const { return has_started_ ? replacements_[old.id()] : old; }

 private:
  explicit Rewriter(const Graph& graph) : graph_(graph) {}

  void start();
  void replace(const Node& old, const Values& results);

  const Graph& graph_;
  const Node* current_ = nullptr;
  bool has_started_ = false;
  Builder builder_;
  Values replacements_;
};

using GraphTransform = std::function<Graph(const Graph&)>;

/// An If or a Loop with what `transform` makes of its subgraphs. Nothing for any other kind.
std::optional<Op> with_subgraphs(const Op& op, const GraphTransform& transform);
/// Replaces each branch and loop body by what `transform` makes of it.
Graph transform_subgraphs(const Graph& graph, const GraphTransform& transform);

}  // namespace ingot
