#pragma once

#include "calibration/trial.h"
#include "plan/backend.h"

namespace ingot {

/// Builds the engines that calibration measures.
calibration::TrialBuilder trials_on(const std::shared_ptr<Processor>& processor);

}  // namespace ingot
