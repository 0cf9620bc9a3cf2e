#include "options/values.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/data_type.h"
#include "base/io/file.h"
#include "base/text.h"

namespace ingot::flags {
namespace {

[[noreturn]] void refuse_value(std::string_view text, const char* what, const char* remedy) {
  fail(Code::invalid_argument, Remedy{remedy}, "{} is not {}", quote(text), what);
}

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

/// Consumes a non-negative number from the front of `text`.
template <typename Number>
std::optional<Number> take_number(std::string_view& text) {
  Number value = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (failure != std::errc() || !std::isfinite(value) || value < 0) return std::nullopt;
  text = trimmed(text.substr(end - text.data()));
  return value;
}

Shape parse_shape(const std::string& text) {
  const std::string lower = to_lower(text);
  std::string_view rest = trimmed(lower);
  const bool is_bracketed =
      (rest.starts_with('[') && rest.ends_with(']')) || (rest.starts_with('(') && rest.ends_with(')'));
  if (is_bracketed) rest = trimmed(rest.substr(1, rest.size() - 2));
  if (rest == "scalar" || (is_bracketed && rest.empty())) return {};
  if (is_bracketed && rest.ends_with(',')) rest.remove_suffix(1);
  Shape shape;
  while (const auto size = take_number<int64_t>(rest)) {
    shape.push_back(*size);
    if (rest.empty()) return shape;
    if (rest[0] != 'x' && rest[0] != ',') break;
    rest = trimmed(rest.substr(1));
  }
  refuse_value(text, "a shape", "write it as 1x3x224x224");
}

/// Splits at the last '=', since a name may hold any character.
std::pair<std::string, std::string> split_assignment(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos)
    refuse_value(text, "of the form NAME=VALUE", "put the tensor's name and = before it");
  return {text.substr(0, equals), text.substr(equals + 1)};
}

}  // namespace

ShapeRange parse_shape_range(const std::string& text) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() == 3) return {parse_shape(parts[0]), parse_shape(parts[1]), parse_shape(parts[2])};
  if (parts.size() > 1) refuse_value(text, "a range", "give three shapes, as 1x8:4x128:32x512");
  return ShapeRange::fixed(parse_shape(text));
}

Weights parse_weights(const std::string& text) {
  if (to_lower(text) == "int8") return Weights::int8;
  if (to_lower(text) == "int4") return Weights::int4;
  fail(Code::invalid_argument, Remedy{"use int8 or int4"}, "weights cannot be {}", quote(text));
}

Precision parse_precision(const std::string& text) {
  for (const Precision precision :
       {Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16, Precision::int8, Precision::fp8}) {
    if (to_lower(text) == to_string(precision)) return precision;
  }
  refuse_value(text, "a precision", "use fp32, tf32, fp16, bf16, int8 or fp8");
}

void parse_calibration_method(const std::string& text, Calibration& calibration) {
  const std::string lower = to_lower(text);
  std::string_view name = trimmed(lower);
  if (name == "min-max" || name == "min_max" || name == "minmax") {
    calibration.method = CalibrationMethod::min_max;
  } else if (name == "entropy") {
    calibration.method = CalibrationMethod::entropy;
  } else if (name == "percentile") {
    calibration.method = CalibrationMethod::percentile;
  } else if (const auto share = take_number<double>(name); share && (name.empty() || name == "%")) {
    calibration.method = CalibrationMethod::percentile;
    calibration.percentile = *share;
  } else {
    refuse_value(text, "a method", "use min-max, entropy, percentile, or a percentile such as 99.99");
  }
}

double parse_error_bound(const std::string& text) {
  std::string_view unit = trimmed(text);
  const std::optional<double> number = take_number<double>(unit);
  if (!number || !(unit.empty() || unit == "%")) refuse_value(text, "a relative error", "write it as 0.02 or 2%");
  return unit.empty() ? *number : *number / 100;
}

DataType parse_type(const std::string& text) {
  if (const auto type = parse_data_type(text)) return *type;
  refuse_value(text, "a data type", "use a name such as float16, int32 or uint8");
}

size_t parse_byte_size(const std::string& text) {
  const std::string lower = to_lower(text);
  std::string_view unit = trimmed(lower);
  const std::optional<double> number = take_number<double>(unit);
  const size_t prefix = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  const bool has_prefix = prefix != std::string_view::npos;
  if (has_prefix) unit.remove_prefix(unit.substr(1).starts_with('i') ? 2 : 1);
  if (!number || !(unit.empty() || unit == "b")) refuse_value(text, "a size", "write it as 4096, 512M or 2G");
  return static_cast<size_t>(std::min(std::ldexp(*number, has_prefix ? 10 * (prefix + 1) : 0), 0x1p60));
}

double parse_seconds(const std::string& text) {
  std::string_view unit = trimmed(text);
  const std::optional<double> number = take_number<double>(unit);
  if (!number || !(unit.empty() || to_lower(unit) == "s")) refuse_value(text, "a time", "give seconds, as 0 or 2.5");
  return *number;
}

double parse_rate(const std::string& text) {
  std::string_view rest = trimmed(text);
  const std::optional<double> number = take_number<double>(rest);
  if (!number || !rest.empty() || *number == 0) refuse_value(text, "a rate", "give a number above 0");
  return *number;
}

int parse_count(const std::string& text) {
  std::string_view rest = trimmed(text);
  const std::optional<int> number = take_number<int>(rest);
  if (!number || !rest.empty() || *number < 1 || *number > 1024) refuse_value(text, "a count", "give 1 to 1024");
  return *number;
}

void add_shape(const std::string& text, BuildOptions& options) {
  const auto [name, range] = split_assignment(text);
  options.shapes[name] = parse_shape_range(range);
}

void add_io_type(const std::string& text, BuildOptions& options) {
  const auto [name, type] = split_assignment(text);
  options.io_types[name] = parse_type(type);
}

void save_calibration_to(const std::string& path, Calibration& calibration) {
  calibration.write_cache = [path](const std::string& text) { write_file(path, text); };
}

}  // namespace ingot::flags
