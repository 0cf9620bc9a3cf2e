#pragma once

#include <span>

#include "graph/ops.h"

// A library's kernel may store a layer's sums in the layer's own type, for another kernel to finish.

namespace ingot::rehearsal {

/// The largest finite magnitudes on the way from a layer's sums to its result.
struct Stages {
  double of_sums = 0;  ///< With and without the bias.
  /// Of all that may be stored, but for what the activation treats just as it does an infinity.
  double that_matter = 0;
};

/// Applies the epilogue to float32 sums, in place. `operands` are the layer's.
Stages finish_in_stages(Tensor& sums, const Epilogue& epilogue, std::span<const Tensor> operands);

}  // namespace ingot::rehearsal
