#pragma once

#include <ingot/options.h>

// Parsers for the values of command-line flags. Each throws `invalid_argument` for text that it cannot parse.

namespace ingot::flags {

/// One shape or "MIN:OPT:MAX", each as "1x3x224x224", "1,3,224,224" or "[1, 3, 224, 224]".
ShapeRange parse_shape_range(const std::string& text);
Weights parse_weights(const std::string& text);
Precision parse_precision(const std::string& text);
/// A method's name, or a percentile.
void parse_calibration_method(const std::string& text, Calibration& calibration);
/// "0.02" or "2%".
double parse_error_bound(const std::string& text);
DataType parse_type(const std::string& text);
/// "4096", "512M" or "1.5GiB", in powers of 1024.
size_t parse_byte_size(const std::string& text);
double parse_seconds(const std::string& text);
double parse_rate(const std::string& text);
int parse_count(const std::string& text);

/// Parses "NAME=SHAPE" or "NAME=MIN:OPT:MAX".
void add_shape(const std::string& text, BuildOptions& options);
/// Parses "NAME=TYPE".
void add_io_type(const std::string& text, BuildOptions& options);
void save_calibration_to(const std::string& path, Calibration& calibration);

}  // namespace ingot::flags
