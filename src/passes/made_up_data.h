#pragma once

#include <array>
#include <random>

#include "passes/analysis.h"

namespace ingot::passes {

/// What the float inputs of a rehearsal are like.
struct KindOfData {
  std::string_view name;
  double lowest = 0;  ///< Noise around 0 is bell-shaped, with a deviation of 0.29 times this. Any other is flat.
  double highest = 1;
  /// How many times larger than here a value may get on other data of the kind.
  double headroom = 1;
};

/// The first is what most models are made for.
constexpr auto kinds_of_data = std::to_array<KindOfData>({
    {"standardised inputs", -3.5, 3.5, 8},
    {"inputs from 0 to 1", 0, 1, 8},
    {"inputs from 0 to 255", 0, 255, 2},
    {"inputs of up to 1,024", -1024, 1024, 1.5},
});

/// Seeded noise, the same on every machine.
class MadeUpData {
 public:
  MadeUpData(const Graph& graph, const KindOfData& kind);

  /// For an input of the graph, or for what stands in for a node's result.
  Tensor make(Value value, const Shape& shape);

 private:
  double real(const KindOfData& kind);

  const KindOfData& kind_;
  std::vector<Value> inputs_;
  ValueSet subscripts_;
  std::mt19937_64 random_;  // NOLINT(cert-msc32-c, cert-msc51-cpp): a build is to be repeatable.
};

}  // namespace ingot::passes
