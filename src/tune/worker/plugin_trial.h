#pragma once

#include "tune/worker/harness.h"
#include "tune/worker/tuner_link.h"

namespace ingot::worker {

/// Loads the request's library. If it has a step too, runs that on the rig, or with no rig its shape function.
void try_plugin(const Request& request, Rig* rig, TunerLink& tuner);

}  // namespace ingot::worker
