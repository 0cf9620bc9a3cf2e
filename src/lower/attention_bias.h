#pragma once

#include "plan/plan.h"

namespace ingot::lowering {

/// Has each Attention step compute its own bias, where that is cheap to make from much smaller operands.
/// The bias then never reaches memory; see `Step::fragment`.
void inline_attention_biases(Program& program);

}  // namespace ingot::lowering
