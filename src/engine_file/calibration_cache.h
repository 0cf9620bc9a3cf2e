#pragma once

#include <ingot/options.h>

#include <string_view>

#include "precision/ranges.h"

// TensorRT's calibration cache: a line that names the method, then "tensor: 3c010a14" for each tensor, with the bits of
// a float32 that is a 127th of its range. Ingot may follow a tensor with the lines "bounds 2.5 1.25 ..." and
// "means 0.5 -0.125 ...", for its channels.

namespace ingot::calibration {

std::string write_cache(const Ranges& ranges, CalibrationMethod method);
Ranges read_cache(std::string_view text);
/// The ranges, rounded as a cache stores them. A build uses these, so that a rebuild makes the same choices.
Ranges as_stored(const Ranges& ranges);
/// Whether a valid cache says that nothing was clipped.
bool is_unclipped(std::string_view text);

}  // namespace ingot::calibration
