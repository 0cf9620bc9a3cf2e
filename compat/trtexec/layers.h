#pragma once

#include "compat/trtexec/inference_stream.h"

namespace ingot::exec {

/// Each prints and exports what the flags ask for.
void report_layers(const Engine& engine, const ReportSettings& report);
void report_profile(const InferenceSetup& run, const ReportSettings& report);

}  // namespace ingot::exec
