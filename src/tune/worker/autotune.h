#pragma once

#include "tune/worker/harness.h"
#include "tune/worker/tuner_link.h"

namespace ingot::worker {

/// Lists, compiles, checks and times the tactics for one step, and tells the tuner of each.
void hold_contest(const Request& request, Backend& backend, Rig& rig, TunerLink& tuner);

}  // namespace ingot::worker
