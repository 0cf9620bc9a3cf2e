#pragma once

#include "graph/ops.h"

// The parts of Conv and Attention that also serve to compute single elements.

namespace ingot::reference {

/// The input pixel, numbered across the batch, that the filter position `tap` reads for the position `output`. Nothing
/// if it is padding.
std::optional<int64_t> input_pixel_of_tap(const op::Conv& conv, const Shape& pads_begin, const Shape& input,
                                          const Shape& output, const Shape& tap);

/// Attention's softmax, in place. A fully masked row gives zeros.
void attention_softmax(std::span<double> scores);

}  // namespace ingot::reference
