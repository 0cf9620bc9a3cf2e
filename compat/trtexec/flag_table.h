#pragma once

#include <span>

#include "compat/trtexec/settings.h"

namespace ingot::exec {

struct Flag {
  const char* names;  ///< Its spellings, without dashes, between spaces.
  const char* value;  ///< How the help shows it; empty for a switch.
  const char* help;
  void (*apply)(Settings& settings, const std::string& value);
};

/// The flags of one phase, which a command line may leave out.
struct FlagSection {
  const char* title;
  std::span<const Flag> flags;
  bool (*is_skipped)(const Settings& settings);
  const char* why_skipped = "";
};

/// Flags that share a reason for not being honoured. Each is accepted with a value or without.
struct FlagGroup {
  const char* names;
  const char* reason;
};

std::span<const FlagSection> honoured_flags();
/// Flags that have no effect in Ingot, and cannot change results.
std::span<const FlagGroup> ignored_flags();
/// Flags that would change results, and that Ingot cannot honour.
std::span<const FlagGroup> refused_flags();

}  // namespace ingot::exec
