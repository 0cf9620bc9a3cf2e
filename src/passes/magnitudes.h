#pragma once

#include "graph/graph.h"
#include "passes/kinship.h"

// Estimates of how large values get, which tell what 16 bits can hold.

namespace ingot::passes {

/// What an input or the result of a layer is taken to reach. float16 holds it with room to spare, but not its square.
constexpr double ordinary_magnitude = 1024;
constexpr double largest_float16 = 65504;

/// Whether float16 keeps the precision of a tensor whose largest elements have this magnitude.
bool suits_float16(double magnitude);

/// For each value, about the largest finite magnitude in it. These are not bounds: they follow what makes an ordinary
/// activation much larger or smaller, such as squares, exponentials, long sums and extreme constants.
class Magnitudes {
 public:
  explicit Magnitudes(const Graph& graph);

  double operator[](Value value) const { return estimates_[value.id()].magnitude; }

 private:
  struct Estimate {
    double magnitude = ordinary_magnitude;
    bool is_constant = false;  // So the magnitude is known rather than assumed.
    double divisor = 0;        // Of a reciprocal: the magnitude of what multiplying by it divides by.
  };

  Estimate estimate(Value value) const;
  Estimate estimate_map(Value value) const;
  Estimate estimate_product(Value a, Value b) const;
  Estimate estimate_quotient(Value dividend, Value divisor) const;
  double estimate_heavy(Value value) const;
  double largest_input(Value value) const;

  Kinship kinship_;
  std::vector<Estimate> estimates_;
};

}  // namespace ingot::passes
