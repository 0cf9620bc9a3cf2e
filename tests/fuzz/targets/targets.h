#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot::test {

/// A reader of bytes from outside.
struct FuzzTarget {
  std::string_view name;
  /// Sound inputs.
  std::vector<std::string> (*seeds)();
  /// Returns whether it took the input. Throws only for a bug: an internal error, or a foreign exception.
  bool (*read)(std::string_view input);
};

std::span<const FuzzTarget> fuzz_targets();

}  // namespace ingot::test
