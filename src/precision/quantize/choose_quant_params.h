#pragma once

#include "precision/options.h"
#include "precision/quantize/quant_params.h"

namespace ingot::passes {

/// How a Conv or a MatMul reads its inputs, once it is quantised.
struct LayerQuantParams {
  QuantParams input;
  std::optional<QuantParams> residual = {};  ///< Unset: it stays a float.
  /// They point into the options, where those have them.
  const ChannelStatistics* input_channels = nullptr;
  const ChannelStatistics* residual_channels = nullptr;
};

/// The layers that calibration quantises, by the id of their results.
std::map<int, LayerQuantParams> choose_quant_params(const Graph& graph, const Options& options, PrecisionLog& log);

}  // namespace ingot::passes
