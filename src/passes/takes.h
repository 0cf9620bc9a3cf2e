#pragma once

#include <limits>
#include <set>

#include "expr/sizes.h"
#include "passes/analysis.h"
#include "passes/optimize.h"

// The kinds of data on which a graph is rehearsed.

namespace ingot::passes {

/// Which elements are negated. A model may respond far more to such order than to noise.
enum class Signs { kept, all, random, checkered, but_red, but_green, but_blue };

/// Noise around 0 is bell-shaped, and any other is flat.
struct Noise {
  double lowest = 0;
  double highest = 1;
  Signs signs = Signs::kept;
  bool is_loud = false;  ///< As much as the input is taken to be at most.
};

constexpr Noise standardized = {-3.5, 3.5};

/// What one rehearsal is given.
struct Take {
  std::string name;
  std::vector<Noise> inputs;
  /// How many times larger than here a value may get on other data of the kind.
  double headroom = 1;
  Sizes sizes;
  int64_t most_rows = std::numeric_limits<int64_t>::max();
  /// Then what is faint may be lost, as long as no result of an ordinary size depends on it.
  bool is_silent = false;
  bool watches_underflow = true;  ///< Which doubles the work.
  bool matches_filters = false;   ///< Each meets the very tone or edge that it is made to find.
  bool guesses_loudness = false;  ///< Of an input that no sample has sized.
};

/// The quiet ones come first.
std::vector<Take> plan_takes(const Graph& graph, const Options& options);

/// The layers with constant weights that a signal can reach intact: those that no other precedes, and convolutions
/// with long windows over few channels.
std::set<const Node*> filters_in(const Graph& graph);

/// The values of which floats are made, such as a time step or pixels.
ValueSet quantities_in(const Graph& graph);

}  // namespace ingot::passes
