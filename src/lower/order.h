#pragma once

#include "plan/plan.h"

namespace ingot::lowering {

/// Reorders a program's steps, which are in a valid order already, if that keeps fewer bytes live at once. No step
/// passes one that defines a size.
void order_steps(Program& program);

}  // namespace ingot::lowering
