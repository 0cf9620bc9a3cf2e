#pragma once

#include "base/reporter.h"
#include "plan/backend.h"
#include "tune/supervisor.h"

namespace ingot {

/// Gives each step that `earlier` has too the tactic and the code that it has there.
void reuse_tactics(Plan& plan, Plan earlier);

/// Gives a tactic and its code to each step that has none.
void assign_tactics(Plan& plan, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                    const WorkerSetup& worker = {});

/// Gives the steps of a tuned plan their `other_tunings`.
void tune_across_range(Plan& plan, Backend& backend, const BuildOptions& options, const Reporter& reporter,
                       const WorkerSetup& worker = {});

/// The options with the time since `start` taken from their limit. It is never 0, which would skip the timing cache
/// too.
BuildOptions with_time_left(BuildOptions options, std::chrono::steady_clock::time_point start);

}  // namespace ingot
