#pragma once

#include "passes/misfits.h"

namespace ingot::passes {

/// Where the factor is taken back.
enum class Ending {
  early,  ///< After the last value that needs it, as a rule in the next layer's weights.
  late,   ///< Where nothing passes it on, by a multiplication.
};

struct Attenuated {
  Graph graph;
  double divisor = 1;
  Quantization known;  ///< With the ranges of this graph.
};

/// The same computation, with what is too large for float16 divided by a power of two, which rounds nothing. Sums,
/// maxima and rectified or gated layers pass such a factor on, so it takes little but smaller biases. Nothing, if no
/// value is known that would then fit.
std::optional<Attenuated> attenuate(const Graph& graph, const Swings& swings, Ending ending,
                                    const Quantization& known = {});

}  // namespace ingot::passes
