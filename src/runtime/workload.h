#pragma once

#include "plan/plan.h"

namespace ingot {

/// The least that a step must do, whatever its tactic.
struct Workload {
  double operations = 0;  ///< The FLOPs of a MatMul, Conv or Attention; other arithmetic is not counted.
  double bytes = 0;       ///< Each element that it reads or writes, once.
  bool has_8bit_operands = false;
};

Workload workload_of(const Step& step, const Sizes& sizes);

}  // namespace ingot
