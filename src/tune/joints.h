#pragma once

#include "tune/tactics.h"

namespace ingot {

/// Replaces runs of tuned steps by Joints, where one kernel for the run is timed to be faster, or where `earlier` has
/// the same Joint.
void join_steps(Plan& plan, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                const Plan* earlier = nullptr, const WorkerSetup& worker = {});

}  // namespace ingot
