#include "base/characters.h"

#include <fmt/core.h>

#include <bit>

namespace ingot {
namespace {

Character first_character(std::string_view text) {
  const Character stray = {std::nullopt, text.substr(0, 1)};
  const auto first = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return {first, stray.bytes};
  if (length == 1 || length > 4 || length > text.size()) return stray;
  char32_t code = first & 0x7f >> length;
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return stray;
    code = code << 6 | (next & 0x3f);
  }
  constexpr char32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= smallest[length] && code <= 0x10ffff && !is_surrogate ? Character{code, text.substr(0, length)}
                                                                       : stray;
}

}  // namespace

Character take_character(std::string_view& text) {
  const Character character = first_character(text);
  text.remove_prefix(character.bytes.size());
  return character;
}

bool is_control(char32_t code) {
  const auto lies_in = [&](char32_t first, char32_t last) { return first <= code && code <= last; };
  return code < 0x20 || lies_in(0x7f, 0x9f) || lies_in(0x2028, 0x202e) || lies_in(0x2066, 0x2069);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code, bytes] = take_character(text);
    if (code && !is_control(*code)) {
      result += bytes;
      continue;
    }
    for (const char byte : bytes) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return result;
}

}  // namespace ingot
