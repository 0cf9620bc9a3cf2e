#pragma once

#include "graph/ops.h"

// The parts of Conv and Attention that also serve to compute single elements.

namespace ingot::reference {

/// The pixel of an input of shape `input`, counted across the batch, that `tap` joins to the position `output`.
std::optional<int64_t> pixel_under_tap(const op::Conv& conv, const Shape& pads_begin, const Shape& input,
                                       const Shape& output, const Shape& tap);

/// Attention's softmax, in place: a row that is masked throughout gives zeros.
void weigh_scores(std::span<double> scores);

}  // namespace ingot::reference
