#pragma once

#include "graph/graph.h"

// Finds activations by what their Maps compute, in whatever order the arithmetic is written.

namespace ingot::passes {

struct FoundActivation {
  Activation activation;
  Value result;
  /// Whether nothing else reads the argument, or any value between it and the result.
  bool is_self_contained = false;
};

/// The activations of `x` that the graph computes, the furthest from `x` first.
std::vector<FoundActivation> find_activations(Value x, const Uses& uses);

}  // namespace ingot::passes
