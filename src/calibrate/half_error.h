#pragma once

#include "calibrate/comparison.h"

namespace ingot::calibration {

/// Made-up inputs for the trial's model at its smallest batch, and FP32's outputs. Floats are standard normal, uniform
/// from 0 to 1, nearly flat, which shows a difference of near values, and zero, which shows a lost epsilon. Those that
/// the model refuses are left out; it throws if that is all.
std::vector<Reference> generate_references(const TrialSetup& setup, const Trial& trial);

/// Reports the error of the fp16 `candidate`. Where a few nodes cause most of a large one, or overflow, it changes
/// the setup to keep them in FP32. `inputs` words what the references are.
void reduce_half_error(TrialSetup& setup, Trial candidate, std::span<const Reference> references,
                       std::string_view inputs);

}  // namespace ingot::calibration
