#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

// Numbers of variable length and counted strings: what archives and the worker's messages are made of.

namespace ingot {

class WireWriter {
 public:
  void natural(uint64_t value);
  void integer(int64_t value);
  void real(double value);
  void text(std::string_view value);

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

/// Never reads beyond its bytes. Throws `invalid_engine` where they do not fit.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t natural();
  /// One that is less than `limit`.
  uint64_t natural_below(uint64_t limit);
  /// The length of a list whose items take a byte or more each.
  size_t count();
  int64_t integer();
  double real();
  std::string_view text();
  void expect_end() const;

 private:
  std::string_view rest_;
};

/// Throws `invalid_engine` unless `holds`.
void expect_sound(bool holds, std::string_view otherwise);

}  // namespace ingot
