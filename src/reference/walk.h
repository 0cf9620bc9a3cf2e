#pragma once

#include <functional>
#include <optional>
#include <span>

#include "graph/graph.h"

// Runs the nodes of a graph in order, and frees each tensor after its last read.

namespace ingot::reference {

/// Indexed by `Value::id`.
using TensorTable = std::vector<std::optional<Tensor>>;

/// Computes a node's outputs from its operands. If it returns nothing, the nodes that depend on this one are skipped.
using NodeEvaluator = std::function<std::optional<std::vector<Tensor>>(const Node&, std::span<const Tensor> operands)>;

struct WalkRequest {
  Values wanted;
  /// Values that need not be computed. Empty if there are none.
  TensorTable known = {};
  /// Whether to run every node that defines a size, even if no wanted value reads it.
  bool defines_sizes = false;
};

/// Runs just the nodes that the request needs. The table that it returns has the wanted values that could be computed,
/// and those outputs of the nodes that ran which nothing read.
TensorTable walk(const Graph& graph, WalkRequest request, const NodeEvaluator& evaluate_node);

/// Runs the whole graph: its outputs are the wanted values.
TensorTable walk(const Graph& graph, std::span<const Tensor> inputs, const NodeEvaluator& evaluate_node);

}  // namespace ingot::reference
