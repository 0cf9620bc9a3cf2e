#pragma once

#include "backends/cuda/generate/recipe.h"

// A group or instance norm whose first pass over memory was made by the kernel that wrote its input.

namespace ingot::cuda {

/// Float32 partial sums of `image` [images, pixels..., channels] and of its squares, which lie at the start of the
/// workspace as [2, images, channels, parts].
struct ChannelSums {
  View image;
  int parts = 0;
};

/// Whether the step normalises long rows of `sums.image`, each of them all the pixels of some channels of one image.
bool can_normalize_with(const ChannelSums& sums, const Step& step, const StepOptions& options, const Target& target);
Recipe normalize_with(const ChannelSums& sums, const Step& step, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
