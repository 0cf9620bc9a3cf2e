#pragma once

#include <array>

#include "import/array/array.h"

namespace ingot::frontend {

/// Decision trees, in one form for all the operators. Nodes may be shared.
struct Forest {
  /// How a feature compares with a threshold.
  enum Outcome { below, same, above, missing, outcomes };

  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };

  /// A leaf is its own successor.
  struct Node {
    int64_t feature = 0;
    double threshold = 0;
    std::array<int64_t, outcomes> next = {};
    std::vector<Vote> votes = {};
  };

  std::vector<Node> nodes;
  Shape roots;
  int64_t targets = 0;

  int64_t add_leaf();
};

/// Combines the votes of the leaves that each row of `x` reaches, to [samples, targets] of its type. A target without
/// a vote gets 0. It checks the forest's indices, and that it has no cycle.
Array evaluate_forest(const Forest& forest, const Array& x, Reduction combine);

}  // namespace ingot::frontend
