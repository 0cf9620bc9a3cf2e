#pragma once

#include "calibrate/comparison.h"

namespace ingot::calibration {

/// Gives the float layers, with as few of the most sensitive added as it finds, with which the error on the references
/// stays within `max_error`. Reports them, and what they cost. Throws if no choice will do.
/// `inputs` words what the references are, as "held-out samples".
std::vector<std::string> spend_budget(const TrialSetup& setup, std::span<const Reference> references,
                                      std::string_view inputs);

}  // namespace ingot::calibration
