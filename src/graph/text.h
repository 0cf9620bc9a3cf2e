#pragma once

#include "graph/graph.h"

// The text form, for dumps and tests: one statement a line, and `#` starts a comment.
//
//   x = input float32[batch, 16]
//   w = constant float32[16, 8] random(1)        # or {1, 2, ...}; random(seed) is uniform in [-1, 1)
//   h = matmul(x, w)
//   t = reindex(h) [8, batch] source=[i1, i0]
//   r = reshape(t) [batch*8]                     # also transpose(h) order=[1, 0] and broadcast(h) [...]
//   y = mul(r, 0.5)                              # a number takes the other arguments' type
//   s = reduce(y) reduction=sum axes=[0]
//   output s
//
// Attributes bear the names of the fields in ops.h. A new name in an input's shape is a size, numbered from 0.

namespace ingot {

std::string to_string(const Graph& graph);
Graph parse_graph(std::string_view text);

}  // namespace ingot
