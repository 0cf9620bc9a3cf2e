#pragma once

#include "passes/estimate.h"
#include "passes/misfits.h"

// What the user's samples tell an fp16 build.

namespace ingot::passes {

bool is_measured(Value input, const Options& options);
/// For each input of the graph. One that no sample has sized is ordinary.
std::vector<Estimate> estimate_inputs(const Graph& graph, const Options& options);

/// Adds the values that the samples made too large or too small.
void add_measured_misfits(const Graph& graph, const Options& options, Misfits& misfits);

}  // namespace ingot::passes
