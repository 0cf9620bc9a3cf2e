#pragma once

#include <span>

#include "plan/plan.h"

namespace ingot::test {

/// Runs a program one step at a time on the oracles, with no back end. Throws `internal` where a step breaks the rules
/// in plan.h, uses a size too early or reads what nothing has written.
std::vector<Tensor> run_program(const Program& program, std::span<const Tensor> inputs);

}  // namespace ingot::test
