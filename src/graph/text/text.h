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
//   output s                                     # or: output s "another name"
//
// Attributes bear the names in fields.h, and those left out take their defaults. A new name in an input's shape is a
// size, numbered from 0. Large constants are printed as {...}, which cannot be read back. The other statements:
//
//   size n min=1 max=8
//   require n - 2 "n is {}, but must be at least 2" shown=[n]
//   z = full float32[2, 3] value=0
//   p = iota int64[4, n] value=i0*n + i1
//   c = cast(x) float16
//   e = slice(x) axis=1 start=2 count=3 step=1
//   g = gather(w, p) source=[d0, i0]             # d0 spans its axis of w, unless extents=[...] comes first
//   v, at = top_k(x) k=3 axis=1
//   read_size(k) defines=[m]
//   u = if(flag, x) float32[q] defines=[q] then_branch={ ... } else_branch={ ... }
//   a, b = loop(most, go, z) float32[2, 3], float32[trips] defines=[trips] carried=1 body={ ... }

namespace ingot {

std::string to_string(const Graph& graph);
/// With each node's ONNX nodes in a comment.
std::string with_origins(const Graph& graph);
Graph parse_graph(std::string_view text);

}  // namespace ingot
