#pragma once

#include "plan/plan.h"

namespace ingot::lowering {

/// Joins a pointwise kernel to the MatMul or Conv step whose result it reads, as that step's tail; see
/// `Step::fragment`. That covers a gate, a second result such as an activation's, and a store in another order, as in a
/// pixel shuffle.
void attach_tails(Program& program);

}  // namespace ingot::lowering
