#pragma once

#include "graph/graph.h"

namespace ingot::generation {

/// What decides a sampler's graph. The other settings are its inputs.
struct SamplerKind {
  bool is_greedy = true;
  int64_t top_k = 0;  ///< 0: all tokens.
  bool has_top_p = false;

  auto operator<=>(const SamplerKind&) const = default;
};

/// Maps (logits [B, V], ends [B], seeds [B] as uint64, float32 (1 / temperature, top-p)) to each sequence's next token,
/// as int64 and int32, and to its ends kept below `capacity`. The token is -1 where the logits hold a NaN. A draw
/// depends only on the logits, the seed and the end.
Graph make_sampler(const SamplerKind& kind, const Type& logits, int64_t capacity);

}  // namespace ingot::generation
