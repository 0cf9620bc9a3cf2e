#pragma once

#include <ingot/options.h>

#include <string_view>

// Build options as names and texts, for callers that have no command line.

namespace ingot {

/// In lower case, with underscores for hyphens.
std::string canonical_option_name(std::string_view name);

/// Reads "true" or "false", or another common way to write them.
bool parse_switch(const std::string& text);

/// Sets the option whose flag, without its dashes, or Python keyword is `name`. For an unknown name, the error also
/// lists `other_names`, which the caller handles.
void set_option(BuildOptions& options, std::string_view name, const std::string& value, std::string_view other_names);

}  // namespace ingot
