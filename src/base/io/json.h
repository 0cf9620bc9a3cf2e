#pragma once

#include "base/text.h"

// Each function gives the JSON text of one value.

namespace ingot::json {

using Fields = std::vector<std::pair<std::string, std::string>>;

std::string integer(int64_t value);
std::string real(double value);
/// Bytes that are not UTF-8 become U+FFFD. Controls and '<' are escaped, so it is safe in a terminal and in a page.
std::string string(std::string_view text);
std::string object(const Fields& fields);

template <typename Items, typename ToJson>
std::string array(const Items& items, ToJson to_json) {
  return "[" + join(items, ", ", to_json) + "]";
}

}  // namespace ingot::json
