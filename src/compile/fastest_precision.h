#pragma once

#include "base/reporter.h"
#include "plan/plan.h"

namespace ingot {

/// Layers to leave unquantised, by their labels, each with the reason.
using FloatLayers = std::map<std::string, std::string>;

/// Weighs a tuned, calibrated plan against the one with no layer quantised, and against the one that keeps just the
/// layers that gain. `make_plan` makes and tunes those. Times are the tuner's, so the choice is as repeatable as its
/// are.
Plan fastest_precision(Plan quantized, const std::function<Plan(const FloatLayers&)>& make_plan,
                       const Reporter& reporter);

}  // namespace ingot
