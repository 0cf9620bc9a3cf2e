#pragma once

#include "calibrate/comparison.h"

namespace ingot::calibration {

/// Returns `float_layers` plus the fewest sensitive layers found that bring the error within `max_error`, and reports
/// their cost. Throws if no choice does. `inputs` names the references in messages.
std::vector<std::string> spend_budget(const ProbeSetup& setup, std::span<const ReferenceRun> references,
                                      std::string_view inputs);

}  // namespace ingot::calibration
