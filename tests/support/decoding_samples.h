#pragma once

#include "graph/graph.h"

// Graphs of one Linear or one CachedAttention, for every back end's kernels.

namespace ingot::test {

struct DecodingSample {
  std::string label;
  Graph graph;
  std::vector<std::vector<Tensor>> runs;
  double tolerance = 0;
};

/// A CPU takes only packed weights.
std::vector<DecodingSample> linear_samples(bool with_float_weights);
std::vector<DecodingSample> cached_attention_samples();

}  // namespace ingot::test
