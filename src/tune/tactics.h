#pragma once

#include "base/reporter.h"
#include "plan/backend.h"
#include "tune/supervisor.h"

namespace ingot {

/// Gives each step of the plan its tactic and its code.
void assign_tactics(Plan& plan, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                    const WorkerSetup& worker = {});

}  // namespace ingot
