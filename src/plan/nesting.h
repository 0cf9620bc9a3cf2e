#pragma once

#include <algorithm>

#include "plan/fragments.h"
#include "plan/joint.h"

namespace ingot {

/// The branches or the body inside a step.
inline std::vector<const Program*> programs_in(const Step& step) {
  if (const auto* branch = std::get_if<Branch>(&step.work)) {
    return {branch->then_program.get(), branch->else_program.get()};
  }
  if (const auto* repeat = std::get_if<Repeat>(&step.work)) return {repeat->body.get()};
  return {};
}

/// Whether some step, at any depth or as a part of another, satisfies the predicate.
bool has_step(const Program& program, const auto& predicate) {
  for (const Step& step : program.steps) {
    if (predicate(step) || std::ranges::any_of(parts_of(step), predicate)) return true;
    for (const Program* inner : programs_in(step)) {
      if (has_step(*inner, predicate)) return true;
    }
  }
  return false;
}

/// Whether the program stores in float16 what the model has in float32.
inline bool may_overflow(const Program& program) {
  const auto is_checked = [](const kernel::Instruction& instruction) {
    const auto* apply = std::get_if<kernel::Apply>(&instruction.what);
    return apply != nullptr && apply->checks_overflow;
  };
  return has_step(program, [&](const Step& step) {
    if (const auto* linear = std::get_if<op::Linear>(&step.work)) return linear->epilogue.checks_overflow;
    const kernel::Kernel* kernel = kernel_in(step);
    return checks_overflow(step) || (kernel != nullptr && std::ranges::any_of(kernel->body, is_checked));
  });
}

}  // namespace ingot
