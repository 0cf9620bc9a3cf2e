#pragma once

#include "graph/graph.h"

// Rough costs, which steer fusion and scheduling but never decide what is correct.

namespace ingot::kernel {

/// Whether a kernel can compute the node.
bool is_generated(const Node& node);
/// How many elements a Reduce combines into each result; unset for other nodes, and where that is 0 or 1.
std::optional<Expr> fold_length(const Node& node);

/// The number of elements, with a moderate value for each size that is not known.
double estimated_count(const Dims& shape);

/// The cost of one element of a value, if all that can be fused into it is.
struct Cost {
  int operations = 0;
  Values streams = {};     ///< The first few inputs of about its own size.
  bool is_costly = false;  ///< Whether it takes a fold, or a function that is not cheap.
  bool folds = false;
  /// For a statistic, such as a mean or its root: the length of the rows that it is taken over.
  std::optional<Expr> row_length = {};
};

/// By value.
std::vector<Cost> estimate_costs(const Graph& graph);

}  // namespace ingot::kernel
