#include "graph/check.h"

#include "base/error.h"

namespace ingot {

std::string message_of(const Check& check, const Sizes& sizes) {
  std::string text;
  std::string_view rest = check.message;
  for (const Expr& shown : check.shown) {
    const size_t gap = rest.find("{}");
    if (gap == std::string_view::npos) break;
    text.append(rest.substr(0, gap)).append(to_string(with_sizes(shown, sizes)));
    rest.remove_prefix(gap + 2);
  }
  return text.append(rest);
}

bool test_if_known(const Check& check, const Sizes& sizes) {
  if (!is_known(check.condition, sizes)) return false;
  if (evaluate(check.condition, sizes) < 0) {
    throw Error(Code::invalid_argument, message_of(check, sizes), check.origin.text(), "check the inputs' shapes");
  }
  return true;
}

}  // namespace ingot
