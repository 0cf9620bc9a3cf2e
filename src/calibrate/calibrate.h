#pragma once

#include "base/reporter.h"
#include "network/model.h"
#include "plan/backend.h"

namespace ingot::calibration {

/// Gives options that need no data: the ranges, or for fp16 the peaks, are in `calibration.cache`, and the layers that
/// their error keeps in higher precision are among `float_layers`.
BuildOptions calibrate(const onnx::Model& model, BuildOptions options, const std::shared_ptr<Processor>& processor,
                       const Reporter& reporter);

}  // namespace ingot::calibration
