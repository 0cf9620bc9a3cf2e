#pragma once

#include "precision/options.h"

namespace ingot::passes {

/// Runs every pass, on subgraphs too, and verifies the graph after each. Inputs and outputs keep their types.
/// Softmax and Normalize stay whole, for fusion to expand.
Graph optimize(Graph graph, const Options& options, PrecisionLog& log);
Graph optimize(Graph graph, const Options& options);

/// Whether a CPU is to round as 16-bit floats do, although that is slower than float32.
bool emulates_half();

/// Only the first passes, up to those that find norms and attention.
Graph recognize(Graph graph, const Options& options);

}  // namespace ingot::passes
