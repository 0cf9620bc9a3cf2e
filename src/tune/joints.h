#pragma once

#include "tune/tactics.h"

namespace ingot {

/// Gives each step of a plan its tactic, and its time with that.
using TuneSteps = std::function<void(Plan&)>;

/// Replaces runs of tuned steps by Joints, where one kernel for the run is timed to be faster.
void join_steps(Plan& plan, Backend& backend, const BuildOptions& options, const TuneSteps& tune_steps);

/// Replaces runs of steps by the Joints that `earlier` has for them, as yet without tactics.
void join_as_in(const Plan& earlier, Plan& plan);

}  // namespace ingot
