#pragma once

#include "base/reporter.h"
#include "calibration/trial.h"

namespace ingot::calibration {

/// Gives options that need no data: the ranges, or for fp16 the peaks, are in `calibration.cache`, and the layers that
/// `max_error` keeps in higher precision are among `float_layers`.
BuildOptions calibrate(const onnx::Model& model, BuildOptions options, const TrialBuilder& build,
                       const Reporter& reporter);

}  // namespace ingot::calibration
