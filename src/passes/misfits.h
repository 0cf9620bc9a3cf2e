#pragma once

#include <map>
#include <set>

#include "passes/optimize.h"

namespace ingot::passes {

/// Tells the values of different graphs apart.
struct ValueLess {
  bool operator()(Value a, Value b) const {
    return &a.node() == &b.node() ? a.slot() < b.slot() : std::less<>()(&a.node(), &b.node());
  }
};

/// The values that float16 was seen not to hold, in a graph and its subgraphs.
struct Misfits {
  std::map<Value, std::string, ValueLess> reasons;  ///< Each as "reaches 1e+06 on standardised inputs".
  /// The layers whose own sums do not fit, whatever their residual adds.
  std::set<Value, ValueLess> sums;

  bool has(Value value) const { return reasons.contains(value); }
  bool has_sums_of(Value layer) const { return sums.contains(layer); }
};

/// Rehearses the graph on several kinds of made-up data.
Misfits find_misfits(const Graph& graph, const Options& options);

}  // namespace ingot::passes
