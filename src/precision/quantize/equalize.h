#pragma once

#include "precision/quantize/choose_quant_params.h"

// Channel equalisation. A tensor has one scale, so its small channels use few of the 256 levels. The layer that writes
// such a channel multiplies it by a factor, and the weights that read it are divided by the same factor.

namespace ingot::passes {

/// A factor for each channel. Empty: all are 1.
using Factors = std::vector<float>;

struct Equalization {
  Factors input = {};
  Factors result = {};
  /// No layer writes the input, so the kernel that quantises it must apply the factors.
  bool must_scale_input = false;
};

/// The layers that change, quantised or not, by the id of their results. The nodes between them need no change.
std::map<int, Equalization> equalize_channels(const Graph& graph, const std::map<int, LayerQuantParams>& layers);

}  // namespace ingot::passes
