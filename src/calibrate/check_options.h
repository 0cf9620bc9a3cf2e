#pragma once

#include <ingot/options.h>

#include "network/model.h"

namespace ingot::calibration {

bool has_samples(const Calibration& calibration);
/// Samples or a cache.
bool has_data(const Calibration& calibration);

/// Throws if the options of calibration, the bound on the error or the float layers do not suit the precision and the
/// model.
void check_options(const onnx::Model& model, const BuildOptions& options);

}  // namespace ingot::calibration
