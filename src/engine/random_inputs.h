#pragma once

#include <random>

#include "engine/compiled.h"

namespace ingot {

struct InputDistribution {
  std::function<double(std::mt19937_64&)> floats = std::uniform_real_distribution<double>(-1, 1);
  /// Indices stay below this, as well as in range.
  int64_t index_limit = INT64_MAX;
  /// Whether masks hide the second half of their last axis.
  bool has_padding = false;
  uint64_t seed = 1;
};

/// Adds the inputs that `given` lacks, in the shapes asked for or else those that the engine was tuned for.
/// The data is random but valid: indices are in range, and masks and other integers are ones.
Tensors complete_inputs(const Compiled& compiled, Tensors given, const std::map<std::string, ShapeRange>& shapes,
                        const InputDistribution& distribution = {});

}  // namespace ingot
