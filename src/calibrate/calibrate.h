#pragma once

#include "base/reporter.h"
#include "network/model.h"
#include "plan/backend.h"
#include "precision/ranges.h"

namespace ingot::calibration {

/// The result of measuring, from which an engine can be rebuilt without the samples.
struct Calibrated {
  BuildOptions options;  ///< The layers that their error keeps in higher precision are among its `float_layers`.
  Ranges ranges;
};

/// Measures what the precision needs, on probe engines.
Calibrated calibrate(const onnx::Model& model, const BuildOptions& options, const std::shared_ptr<DeviceHandle>& device,
                     const Reporter& reporter);

}  // namespace ingot::calibration
