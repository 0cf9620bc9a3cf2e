#pragma once

#include "graph/graph.h"

namespace ingot {

/// Tries to prove that requests may be joined along the first axis of every input: that row r of each output is one
/// function of row r of the inputs, whatever r, the number of rows and the other rows are.
/// Returns nothing if it is proved, and otherwise the obstacle, with its node.
///
/// Failures are left out of the claim: one row's bad index, or a check on sizes, may fail a whole batch.
std::string why_unbatchable(const Graph& graph);

}  // namespace ingot
