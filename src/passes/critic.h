#pragma once

#include "passes/misfits.h"
#include "passes/takes.h"

namespace ingot::passes {

/// What one rehearsal showed.
struct Review {
  Misfits misfits;
  std::map<Value, double, ValueLess> peaks;  ///< Of float32 values, but for constants.
  /// Of the layers that overflow before their activation or residual.
  std::map<Value, double, ValueLess> peaks_partway;
  /// Why parts of the graph were not rehearsed: the first few, and the last, which may have ended it.
  std::vector<std::string> failures;
};

/// Rehearses the graph. `poll` is called now and then, and may cancel it.
Review review(const Graph& graph, const Take& take, const std::function<void()>& poll);

}  // namespace ingot::passes
