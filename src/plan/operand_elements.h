#pragma once

#include "plan/plan.h"

namespace ingot {

/// The elements of all operands but constants: the measure of a step's work by which its tunings are told apart.
inline Expr operand_elements(const Step& step) {
  Expr elements = 0;
  for (const auto* views : {&step.inputs, &step.outputs}) {
    for (const View& view : *views) elements = elements + (view.is_constant ? 0 : product(view.shape));
  }
  return elements;
}

}  // namespace ingot
