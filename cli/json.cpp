#include "json.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

namespace ingot::cli::json {
namespace {

/// The length of the UTF-8 sequence that starts `text`, or 0 if none does.
size_t sequence_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t point = first & 0x7f >> length;
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3f);
  }
  constexpr uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = point >= 0xd800 && point < 0xe000;
  return point >= smallest[length] && point <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

std::string integer(int64_t value) {
  return std::to_string(value);
}

std::string real(double value) {
  return std::isfinite(value) ? fmt::format("{:.6g}", value) : "null";
}

std::string string(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const size_t length = sequence_length(text);
    const auto first = static_cast<unsigned char>(text[0]);
    if (length == 0) {
      quoted += "\\ufffd";
    } else if (first < 0x20 || first == 0x7f) {
      quoted += fmt::format("\\u{:04x}", first);
    } else {
      if (first == '"' || first == '\\') quoted += '\\';
      quoted += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return quoted + '"';
}

std::string object(const Fields& fields) {
  return "{" + join(fields, ", ", [](const auto& field) { return string(field.first) + ": " + field.second; }) + "}";
}

}  // namespace ingot::cli::json
