#pragma once

#include "base/reporter.h"
#include "plan/plan.h"

namespace ingot {

/// Layers to leave unquantised, by their labels, each with the reason.
using FloatLayers = std::map<std::string, std::string>;

/// Returns the fastest of three plans: the calibrated one, one with no layer quantised, and one that quantises only
/// the layers that get faster. `make_plan` builds the last two. Times come from the tuner and its cache.
Plan fastest_precision(Plan quantized, const std::function<Plan(const FloatLayers&)>& make_plan,
                       const Reporter& reporter);

}  // namespace ingot
