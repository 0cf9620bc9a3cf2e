#pragma once

#include "base/reporter.h"
#include "tune/jobs.h"
#include "tune/supervisor.h"

namespace ingot {

/// Puts the fastest correct tactic at the front of each job's choices, and takes out those that were found bad.
/// It asks the timing cache first, and starts a worker only for what that does not know.
/// With a time limit of 0 it only takes out what the cache has banned.
void tune(std::vector<TuningJob*> jobs, const Plan& plan, const BuildOptions& options, const Reporter& reporter,
          const WorkerSetup& setup);

}  // namespace ingot
