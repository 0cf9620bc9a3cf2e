#pragma once

#include "tune/worker/harness.h"
#include "tune/worker/tuner_link.h"

namespace ingot::worker {

/// Loads the request's library. If it has a step too, runs that on the harness, or only its shape function if the
/// harness is null.
void try_plugin(const WorkerRequest& request, Harness* harness, TunerLink& tuner);

}  // namespace ingot::worker
