#pragma once

#include <optional>
#include <string>
#include <string_view>

// Names come from the model and may hold any bytes. These functions make them safe to print.

namespace ingot {

struct Character {
  std::optional<char32_t> code;  ///< Unset for a byte that is not UTF-8.
  std::string_view bytes;
};

/// Takes the first character off `text`, which is not empty.
Character take_character(std::string_view& text);

/// Whether a terminal or a browser would act on it: a control, a line break, or a change of writing direction.
bool is_control(char32_t code);

/// `text` with each byte of a control, and each that is not UTF-8, written as `\x1b`.
std::string printable(std::string_view text);

}  // namespace ingot
