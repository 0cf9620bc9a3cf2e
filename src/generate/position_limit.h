#pragma once

#include "graph/graph.h"

namespace ingot::generation {

/// How many tokens, up to `capacity`, a step's tables of positions have rows for: learned embeddings, or RoPE's.
int64_t find_position_limit(const Graph& step, int64_t capacity);

}  // namespace ingot::generation
