#pragma once

#include "passes/made_up_data.h"
#include "passes/misfits.h"

namespace ingot::passes {

/// What one rehearsal showed.
struct Review {
  Misfits misfits;
  /// For each layer with a bias: its root mean square over that of the layer's result.
  std::map<Value, double, ValueLess> shares_of_biases;
  /// Why a part of the graph was not rehearsed, if one was not.
  std::string first_failure;
};

/// Rehearses the graph on one kind of data. `on_layer` is called after each heavy node.
Review review(const Graph& graph, const KindOfData& kind, const Sizes& typical, int64_t rows,
              const std::function<void()>& on_layer);

}  // namespace ingot::passes
