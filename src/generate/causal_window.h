#pragma once

#include "graph/graph.h"

namespace ingot::generation {

/// The `op::CachedAttention::window` that equals an Attention's masks, if there is one. Its keys are `past` cached
/// ones, of fewer than `capacity`, and then those of its queries.
///
/// Exporters spell a causal mask in too many ways to match. A mask that depends on sizes alone is therefore evaluated,
/// at both ends of the cache and around the window's edge.
std::optional<int64_t> find_causal_window(const Graph& graph, const Node& attention, const Expr& past,
                                          int64_t capacity);

}  // namespace ingot::generation
