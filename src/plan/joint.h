#pragma once

#include "plan/plan.h"

// Steps that one kernel may run together; see `Joint`.

namespace ingot {

/// The `count` steps from `first` on as one. Nothing unless each reads what the one before writes, and they share no
/// other memory that one of them writes. `reads` counts each buffer's readers in the program.
std::optional<Step> as_joint(const Program& program, size_t first, size_t count, const std::vector<int>& reads);

/// The parts of a Joint, or else the step itself.
inline std::span<const Step> parts_of(const Step& step) {
  const auto* joint = std::get_if<Joint>(&step.work);
  return joint != nullptr ? std::span<const Step>(joint->program->steps) : std::span(&step, 1);
}

/// Whether a tactic may leave that output unwritten, since it only passes a value on within the step.
bool is_scratch(const Step& step, int output);

}  // namespace ingot
