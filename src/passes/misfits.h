#pragma once

#include <limits>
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

/// How a value's largest element varies with the data.
struct Swing {
  double faintest = std::numeric_limits<double>::infinity();  ///< But for silence, and for data that leaves it 0.
  double loudest = 0;                                         ///< With the headroom that its data calls for.
};

using Swings = std::map<Value, Swing, ValueLess>;

/// The values that float16 was seen not to hold, in a graph and its subgraphs.
struct Misfits {
  std::map<Value, std::string, ValueLess> reasons;  ///< Each as "reaches 1e+06 on standardised inputs".
  /// The layers whose own sums do not fit, whatever their residual adds.
  std::set<Value, ValueLess> sums;
  Swings swings;  ///< Of float32 values, but for constants.
  /// Whether a layer is among them just because an input, which no sample has sized, may be loud.
  bool rest_on_a_guess = false;

  bool has(Value value) const { return reasons.contains(value); }
  bool has_sums_of(Value layer) const { return sums.contains(layer); }
};

/// Rehearses the graph on several kinds of made-up data, and adds what samples showed.
Misfits find_misfits(const Graph& graph, const Options& options);

}  // namespace ingot::passes
