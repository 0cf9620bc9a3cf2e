#pragma once

#include "compat/trtexec/inference_stream.h"

namespace ingot::exec {

/// Prints, exports and dumps the outputs, as the flags ask.
void report_outputs(const InferenceSetup& run, const ReportSettings& report);
/// Prints each output's loss against its reference, and throws if one is above the threshold.
void check_accuracy(const InferenceSetup& run, const AccuracySettings& accuracy);

}  // namespace ingot::exec
