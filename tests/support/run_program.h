#pragma once

#include <span>

#include "plan/plan.h"

namespace ingot::test {

/// Sees a step that a back end would run, with the buffers that it touches, by number, before and after it.
using StepObserver =
    std::function<void(const Step&, const Sizes&, std::vector<Tensor> before, std::vector<Tensor> after)>;

/// Runs a program one step at a time on the oracles, with no back end. Throws `internal` where a step breaks the rules
/// in plan.h, uses a size too early or reads what nothing has written.
std::vector<Tensor> run_program(const Program& program, std::span<const Tensor> inputs,
                                const StepObserver& observer = {});

}  // namespace ingot::test
