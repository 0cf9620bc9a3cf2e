#pragma once

#include "plan/plan.h"
#include "precision/options.h"

namespace ingot {

/// Copies the reasons for keeping layers in higher precision to their steps, where `inspect` shows them.
void add_precision_notes(Program& program, const passes::PrecisionLog& log, Precision precision);

}  // namespace ingot
