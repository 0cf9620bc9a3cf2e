#pragma once

#include <random>

#include "engine/compiled.h"

namespace ingot {

/// Draws one element of a float input.
using FloatDistribution = std::function<double(std::mt19937_64&)>;

/// Adds the inputs that `given` lacks, in the shapes asked for or else those that the engine was tuned for.
/// The data is random but valid: indices are in range, and masks and other integers are ones.
Tensors complete_inputs(const Compiled& compiled, Tensors given, const std::map<std::string, ShapeRange>& shapes,
                        const FloatDistribution& floats = std::uniform_real_distribution<double>(-1, 1));

}  // namespace ingot
