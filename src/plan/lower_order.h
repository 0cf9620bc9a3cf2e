#pragma once

#include "plan/plan.h"

namespace ingot::lowering {

/// Reorders a program's steps so that fewer bytes are live at once, where it finds a way. They are in a valid order
/// already, and `prerequisites` has for each the earlier ones whose results it reads. No step passes one that defines
/// a size.
void order_steps(Program& program, const std::vector<std::vector<int>>& prerequisites);

}  // namespace ingot::lowering
