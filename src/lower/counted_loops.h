#pragma once

#include "plan/plan.h"

// A loop waits for the host on each trip. Unrolled, it runs within a CUDA graph. The trip's number stays data, so all
// trips share their code.

namespace ingot::lowering {

/// The trips of a Loop node, if they are known now and all have the same shapes.
std::optional<int64_t> counted_trips(const Node& node);

/// Appends the steps of each trip of a Repeat step, or else, if they are too many, the step itself.
void append_unrolled(Program& program, const Step& loop, int64_t trips);

}  // namespace ingot::lowering
