#pragma once

#include "precision/quantize/choose_quant_params.h"

// A tensor has one grid, so its quiet channels use few of the steps. They use more if they are amplified where they are
// made, and the weights that read them are made smaller to match.

namespace ingot::passes {

/// A factor for each channel. Empty: all are 1.
using Gains = std::vector<float>;

struct ProductGains {
  Gains input = {};
  Gains result = {};
  /// No product makes the input, so it has to be multiplied. The kernel that quantises it does that in passing.
  bool must_amplify_input = false;
};

/// The products that change, quantised or not, by the id of their results. The nodes between them need no change.
std::map<int, ProductGains> choose_gains(const Graph& graph, const std::map<int, LayerGrids>& layers);

}  // namespace ingot::passes
