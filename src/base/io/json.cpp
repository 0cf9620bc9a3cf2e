#include "base/io/json.h"

#include <fmt/core.h>

#include <cmath>
#include <cstdint>

#include "base/characters.h"

namespace ingot::json {

std::string integer(int64_t value) {
  return std::to_string(value);
}

std::string real(double value) {
  return std::isfinite(value) ? fmt::format("{:.6g}", value) : "null";
}

std::string string(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto [code, bytes] = take_character(text);
    if (!code || is_control(*code) || *code == '<') {
      quoted += fmt::format("\\u{:04x}", static_cast<uint32_t>(code.value_or(0xfffd)));
    } else {
      if (*code == '"' || *code == '\\') quoted += '\\';
      quoted += bytes;
    }
  }
  return quoted + '"';
}

std::string object(const Fields& fields) {
  return "{" + join(fields, ", ", [](const auto& field) { return string(field.first) + ": " + field.second; }) + "}";
}

}  // namespace ingot::json
