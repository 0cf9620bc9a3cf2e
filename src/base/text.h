#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// `text` in double quotes, with control characters escaped: names come from the model and go to terminals.
std::string quote(std::string_view text);
std::string to_lower(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
/// "1.5 MiB".
std::string bytes_text(size_t bytes);
/// Shell-style matching, where `*` also crosses slashes.
bool matches_glob(const std::string& pattern, const std::string& text);
/// The pattern that only `text` matches.
std::string glob_for(std::string_view text);
/// The value of an environment variable; empty if it is not set.
std::string environment(const char* name);

template <typename Items, typename ToText>
std::string join(const Items& items, std::string_view separator, ToText to_text) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += to_text(item);
    first = false;
  }
  return text;
}

template <typename Items>
std::string join(const Items& items, std::string_view separator) {
  return join(items, separator, [](std::string_view item) { return item; });
}

}  // namespace ingot
