#pragma once

#include <map>
#include <span>

#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/estimate.h"
#include "passes/kinship.h"

// Estimates of how large and how small values get, which tell what 16 bits can hold.

namespace ingot::passes {

/// An estimate for each value. These are not bounds: they follow what makes an ordinary activation much larger or
/// smaller, such as products, exponentials, long sums, strong weights and extreme constants.
class Magnitudes {
 public:
  /// A subgraph comes with the estimates of its inputs, and the number of loops around it.
  explicit Magnitudes(const Graph& graph, std::span<const Estimate> inputs = {}, int loops = 0);

  const Estimate& operator[](Value value) const { return estimates_[value.id()]; }
  bool is_constant(Value value) const { return (*this)[value].footing == Footing::constant; }
  /// Of a Conv or a MatMul, before its activation and residual.
  Estimate of_sums(Value value) const;
  /// Of a branch or the body of `node`.
  Magnitudes inside(const Node& node, const Graph& subgraph) const;

 private:
  Estimate within_limits(Value value, const ValueSet& constants) const;
  Estimate estimate(Value value) const;
  Estimate of_inputs(Value value, Estimate (*combine)(const Estimate&, const Estimate&)) const;
  Estimate estimate_normalized(Value value, const op::Normalize& normalize) const;
  Estimate estimate_dequantized(Value value) const;
  Estimate estimate_reduction(Value x, Reduction reduction, const Axes& axes) const;
  Estimate estimate_scatter(Value value, const op::Scatter& scatter) const;

  // subgraph_magnitudes.cpp
  void estimate_branches(const Node& node, const op::If& branches);
  void estimate_loop(const Node& node, const op::Loop& loop);

  // map_magnitudes.cpp
  Estimate estimate_map(Value value) const;
  Estimate estimate_sum(Value value) const;
  Estimate estimate_exponential(Value value) const;
  Estimate estimate_bit_and(Value value) const;
  Estimate estimate_choice(Value value) const;

  // product_magnitudes.cpp
  Estimate estimate_product(Value value) const;
  Estimate estimate_scaled(Value value, Value x, double scale) const;
  Estimate estimate_division(Value value) const;
  Estimate estimate_quotient(Value dividend, Value divisor, double power) const;
  Estimate estimate_power(Value base, double exponent) const;
  bool is_total(Value value) const;
  double usual_divisor(Value divisor) const;
  double smallest_magnitude(Value value, int depth = 0) const;

  // layer_magnitudes.cpp
  Estimate estimate_layer(Value value) const;
  Estimate estimate_weighted(const Product& layer, const Estimate& x, Value weights) const;
  Estimate estimate_quantized(const Product& layer) const;
  Estimate estimate_contraction(const Product& layer) const;

  const Uses& uses_;
  int loops_;
  Kinship kinship_;
  ValueSet non_negative_;
  std::vector<Estimate> estimates_;
  std::map<const Node*, std::vector<Estimate>> subgraph_inputs_;
};

}  // namespace ingot::passes
