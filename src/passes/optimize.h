#pragma once

#include <ingot/options.h>

#include "base/reporter.h"
#include "graph/graph.h"
#include "passes/quantization.h"

namespace ingot::passes {

struct Options {
  Device::Kind device = Device::Kind::cpu;
  Precision precision = Precision::fp32;
  Reporter reporter = {};
  /// Is handed the graph after each pass that runs.
  std::function<void(std::string_view pass, Graph& graph)> after_pass = {};
  Quantization quantization = {};
  /// Hears why a layer does not run in 16 bits.
  std::function<void(const Origin&, const std::string&)> explain_wide = {};
};

/// Runs every pass, on subgraphs too, and verifies the graph after each. Inputs and outputs keep their types.
/// Softmax and Normalize stay whole, for fusion to expand.
Graph optimize(Graph graph, const Options& options);

}  // namespace ingot::passes
