#pragma once

#include "tune/worker/harness.h"
#include "tune/worker/tuner_link.h"

namespace ingot::worker {

/// Lists, compiles, checks and times the tactics for one step, and tells the tuner of each.
void autotune(const WorkerRequest& request, Backend& backend, Harness& harness, TunerLink& tuner);

}  // namespace ingot::worker
