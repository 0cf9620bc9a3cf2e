#pragma once

#include "calibrate/comparison.h"

namespace ingot::calibration {

/// Generated inputs at the smallest batch, with their FP32 outputs: normal, uniform, near-constant (exposes
/// cancellation) and zero (exposes a lost epsilon). Skips those that the model refuses; throws if it refuses all.
std::vector<ReferenceRun> generate_references(const ProbeSetup& setup, const ProbeEngine& probe);

/// Reports the error of the fp16 `candidate`. Where a few nodes cause most of a large one, or overflow, it changes
/// the setup to keep them in FP32. `inputs` names the references in messages.
void reduce_half_error(ProbeSetup& setup, ProbeEngine candidate, std::span<const ReferenceRun> references,
                       std::string_view inputs);

}  // namespace ingot::calibration
