#pragma once

#include "plan/plan.h"

namespace ingot::lowering {

/// Joins nearby kernels that read the same buffer in equal loops, such as those for a sine and a cosine, or for keys
/// and values. That saves a launch, and whatever they both compute.
void join_sibling_kernels(Program& program);

}  // namespace ingot::lowering
