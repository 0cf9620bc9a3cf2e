#pragma once

#include "rehearsal/miniature.h"

// A run of a graph on the host that shows how large its values get, at a cost that is bounded whatever their shapes.
// A small graph is computed exactly. Of a large one's tensors, only a few rows are.

namespace ingot::rehearsal {

/// Of a loop that the data had stop at once.
constexpr int64_t forced_trips = 16;

struct Computation {
  const Node& node;
  std::span<const Swatch> inputs;
  const Miniature& miniature;
  const Tensor& result;  ///< The first.
  Stages stages;
  /// The miniature for inputs with other elements.
  std::function<Miniature(std::span<const Swatch>)> again;
};

/// Gives a rehearsal its data, and sees what comes of it, in subgraphs too.
class Director {
 public:
  virtual ~Director() = default;
  /// Elements for an input of the graph, or for a result that could not be computed, such as a plugin's.
  virtual Tensor make_up(Value value, const Shape& counts) = 0;
  /// Whether the node is a layer with constant weights that is to meet its worst input: see `match_sums`.
  virtual bool matches(const Node& /*node*/) const { return false; }
  /// All that a value's elements are drawn from.
  virtual void see_value(Value value, const Tensor& known) = 0;
  virtual void see_computation(const Computation& computation) = 0;
  /// A node failed, or would have taken too long.
  virtual void see_failure(const Error& error) = 0;
};

/// Runs both sides of each branch, and a long loop only in part. Where the data leaves something empty or a loop
/// hardly run, it runs again as if that were not so. Gives a sample of each output, or none if a failure
/// ended the run. The inputs have their `typical` sizes.
std::vector<Tensor> rehearse(const Graph& graph, const Sizes& typical, int64_t rows, Director& director);

}  // namespace ingot::rehearsal
