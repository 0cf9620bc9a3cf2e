#pragma once

#include "passes/misfits.h"

namespace ingot::passes {

struct Attenuated {
  Graph graph;
  double divisor = 1;
  Quantization known;  ///< With the ranges of this graph.
};

/// The same computation, with what is too large for float16 divided by a power of two, which rounds nothing. Sums,
/// maxima and rectified or gated layers pass such a factor on, so it takes only smaller biases, and a multiplication
/// where it ends. Nothing, if no value is known that would then fit.
std::optional<Attenuated> attenuate(const Graph& graph, const Swings& swings, const Quantization& known = {});

}  // namespace ingot::passes
