#pragma once

#include <ingot/export.h>

#include <string>

namespace ingot {

/// Where an engine runs, or where a pointer lives.
struct Device {
  enum class Kind { cpu, cuda };

  Kind kind = Kind::cpu;
  int ordinal = 0;

  static constexpr Device cpu() { return {Kind::cpu, 0}; }
  static constexpr Device cuda(int ordinal = 0) { return {Kind::cuda, ordinal}; }
  /// Reads "cpu", "cuda" or "cuda:N", in any letter case.
  INGOT_API static Device parse(const std::string& text);

  friend bool operator==(Device a, Device b) { return a.kind == b.kind && a.ordinal == b.ordinal; }
  friend bool operator!=(Device a, Device b) { return !(a == b); }
};

INGOT_API std::string to_string(Device device);

}  // namespace ingot
