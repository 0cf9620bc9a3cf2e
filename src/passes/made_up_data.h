#pragma once

#include <random>

#include "passes/takes.h"

namespace ingot::passes {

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
