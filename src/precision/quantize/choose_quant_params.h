#pragma once

#include "precision/options.h"
#include "precision/quantize/quant_params.h"

namespace ingot::passes {

/// How a Conv or a MatMul reads its inputs, once it is quantised.
struct LayerGrids {
  Grid input;
  std::optional<Grid> residual = {};  ///< Unset: it stays a float.
  /// They point into the options, where those have them.
  const ChannelStatistics* input_channels = nullptr;
  const ChannelStatistics* residual_channels = nullptr;
};

/// The layers that calibration quantises, by the id of their results.
std::map<int, LayerGrids> choose_grids(const Graph& graph, const Options& options, PrecisionLog& log);

}  // namespace ingot::passes
