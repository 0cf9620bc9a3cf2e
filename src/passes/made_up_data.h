#pragma once

#include <random>

#include "expr/sizes.h"
#include "passes/analysis.h"
#include "passes/optimize.h"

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
  bool guesses_loudness = false;  ///< Of an input that no sample has sized.
};

/// The quiet ones come first.
std::vector<Take> plan_takes(const Graph& graph, const Options& options);

/// Seeded, and the same on every machine.
class MadeUpData {
 public:
  MadeUpData(const Graph& graph, const Take& take);

  /// For an input of the graph, or for what stands in for a node's result.
  Tensor make(Value value, const Shape& shape);

 private:
  double draw(const Noise& noise);
  bool is_negated(Signs signs, const Shape& shape, int channel_axis, int64_t at);

  const Graph& graph_;
  const Take& take_;
  ValueSet subscripts_;
  ValueSet quantities_;
  std::mt19937_64 random_;  // NOLINT(cert-msc32-c, cert-msc51-cpp): a build is to be repeatable.
};

}  // namespace ingot::passes
