#pragma once

#include <ingot/options.h>

#include <string_view>

// TensorRT's calibration cache: a line that names the method, then "tensor: 3c010a14" for each tensor, with the bits of
// a float32 that is a 127th of its range.

namespace ingot::calibration {

/// The largest magnitude to keep, by the name of an ONNX tensor.
using Ranges = std::map<std::string, double>;

std::string write_cache(const Ranges& ranges, CalibrationMethod method);
Ranges read_cache(std::string_view text);

}  // namespace ingot::calibration
