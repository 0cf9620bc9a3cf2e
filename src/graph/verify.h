#pragma once

#include "graph/graph.h"

namespace ingot {

/// Throws `internal`, naming the node, unless the graph and its subgraphs keep the rules in ops.h and graph.h.
void verify(const Graph& graph);

}  // namespace ingot
