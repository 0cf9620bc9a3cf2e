#pragma once

#include "plan/plan.h"

namespace ingot {

/// The branches or the body inside a step.
inline std::vector<const Program*> programs_in(const Step& step) {
  if (const auto* branch = std::get_if<Branch>(&step.work)) {
    return {branch->then_program.get(), branch->else_program.get()};
  }
  if (const auto* repeat = std::get_if<Repeat>(&step.work)) return {repeat->body.get()};
  return {};
}

}  // namespace ingot
