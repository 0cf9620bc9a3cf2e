#include "options/named.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "options/table.h"

namespace ingot {

std::string canonical_option_name(std::string_view name) {
  std::string canonical = to_lower(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  std::ranges::replace(canonical, '-', '_');
  return canonical;
}

bool parse_switch(const std::string& text) {
  const std::string lower = to_lower(text);
  if (lower == "true" || lower == "1" || lower == "yes" || lower == "on") return true;
  if (lower == "false" || lower == "0" || lower == "no" || lower == "off") return false;
  fail(Code::invalid_argument, "{} is neither true nor false", quote(text));
}

void set_option(BuildOptions& options, std::string_view name, const std::string& value, std::string_view other_names) {
  const std::string wanted = canonical_option_name(name);
  std::vector<std::string> names;
  bool is_known = false;
  for_each_build_option([&](auto member, const BuildOption& option, auto set) {
    if (option.flag.name == nullptr) return;
    names.push_back(canonical_option_name(option.flag.name));
    if (wanted != names.back() && (option.keyword == nullptr || wanted != option.keyword)) return;
    is_known = true;
    at_place("option " + quote(name), [&] {
      if (option.flag.value != nullptr || parse_switch(value)) return set(options, value);
      BuildOptions defaults;
      field(options, member) = field(defaults, member);
    });
  });
  if (is_known) return;
  fail(Code::invalid_argument, Remedy{fmt::format("use one of {}, {}", join(names, ", "), other_names)},
       "there is no option {}", quote(name));
}

}  // namespace ingot
