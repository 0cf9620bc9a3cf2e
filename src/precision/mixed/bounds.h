#pragma once

#include "graph/graph.h"

namespace ingot::passes {

/// For each float32 value, by its id: a magnitude that no finite element passes on any input, or else infinity.
/// Normalisations give such proofs, which spare the layers after them the check for overflow.
std::vector<double> magnitude_bounds(const Graph& graph);

}  // namespace ingot::passes
