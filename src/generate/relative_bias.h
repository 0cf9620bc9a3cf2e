#pragma once

#include "graph/graph.h"

namespace ingot::generation {

/// The bias of an Attention for one query, as float32 [heads, distance to the key], if it depends on nothing else. That
/// is so for T5. `past` is the size that counts the earlier keys. A hidden key has -inf.
std::optional<Tensor> find_relative_bias(const Graph& graph, const Node& attention, const Expr& past, int64_t capacity);

}  // namespace ingot::generation
