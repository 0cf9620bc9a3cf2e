#pragma once

#include "generate/step_model.h"
#include "graph/graph.h"

namespace ingot::generation {

struct InPlaceStep {
  Graph graph;
  /// Whether the model computes positions from the length of its cache, so that all sequences must be equally long.
  bool shares_positions = false;
};

/// The step with caches of a fixed capacity, which CachedAttention nodes update, and so with no size that changes from
/// token to token. Float32 caches become `half`, if that is set. Nothing if some cache is used in another way.
///
/// `graph` is `step`'s model, with its attention recognised.
std::optional<InPlaceStep> update_caches_in_place(const Graph& graph, const StepModel& step,
                                                  std::optional<DataType> half);

}  // namespace ingot::generation
