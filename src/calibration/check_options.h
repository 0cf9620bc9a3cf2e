#pragma once

#include <ingot/options.h>

#include "network/model.h"

namespace ingot::calibration {

bool asks_for_calibration(const BuildOptions& options);
/// Of options that ask for it in a precision other than int8 and fp8. Throws unless fp16 has a use for all of them.
void check_unquantized(const BuildOptions& options);
/// Throws if they are not enough to calibrate with, or contradict each other or the model.
void check_options(const onnx::Model& model, const BuildOptions& options);

}  // namespace ingot::calibration
