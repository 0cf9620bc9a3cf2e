#pragma once

#include "expr/sizes.h"
#include "graph/ops.h"

namespace ingot::rehearsal {

struct ConvShapes {
  Shape input;
  Shape result;
  Shape counts;  ///< Of the result's sample.
  Shape window;
  Shape tiled;  ///< Of the sampled pixels' windows, side by side.
};

/// The map that lays out those windows from the Conv's input.
op::Reindex sampled_windows(const op::Conv& conv, const ConvShapes& shapes, const Sizes& sizes);

}  // namespace ingot::rehearsal
