#pragma once

#include "passes/magnitudes.h"
#include "passes/misfits.h"

namespace ingot::passes {

/// Which of a graph's values can bear a 16-bit type, by their estimates, by rehearsals and by what reads them.
class HalfFit {
 public:
  HalfFit(const Graph& graph, DataType half, Magnitudes magnitudes, const Misfits& misfits);
  HalfFit inside(const Node& node, const Graph& subgraph) const;

  /// Of the graph that this is for, and its subgraphs.
  int64_t count_wide_layers(const Graph& graph) const;
  bool fits(Value value) const;
  /// A heavy node has much to gain from 16 bits, and any other little, so those keep a wider margin.
  bool may_round(Value value) const;
  /// Why a heavy node cannot run in 16 bits; empty if it can.
  std::string obstacle_to(Value heavy) const;
  /// Whether a layer could run narrow but for the stream that it adds to.
  bool has_wide_residual_alone(Value heavy) const;
  /// Whether 16 bits would round a narrow layer's result onto the limit that its activation keeps it from, such as the
  /// 1 in `log(1 - p)`.
  bool loses_its_limit(Value heavy) const;
  bool is_wide_bias(const Node& node, size_t input) const;

 private:
  bool fits(const Estimate& estimate) const;
  bool fits_as_addend(Value addend, Value layer) const;
  bool is_shallow_and_sensitive(Value heavy) const;
  std::string why_unfit(Value value) const;

  DataType half_;
  Magnitudes magnitudes_;
  const Misfits& misfits_;
  ValueSet sensitive_;
};

}  // namespace ingot::passes
