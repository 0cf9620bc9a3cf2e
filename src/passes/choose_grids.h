#pragma once

#include "passes/grid.h"
#include "passes/optimize.h"

namespace ingot::passes {

/// How a Conv or a MatMul reads its inputs, once it is quantised.
struct LayerGrids {
  Grid input;
  std::optional<Grid> residual = {};  ///< Unset: it stays a float.
  /// They point into the options, where those have them.
  const Channels* input_channels = nullptr;
  const Channels* residual_channels = nullptr;
};

/// The layers that calibration quantises, by the id of their results.
std::map<int, LayerGrids> choose_grids(const Graph& graph, const Options& options);

}  // namespace ingot::passes
