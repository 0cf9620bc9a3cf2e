#pragma once

#include <string>
#include <vector>

namespace ingot::cli {

/// Replaces this process with a command that is written in Python. The first argument is its name.
[[noreturn]] void python_command(const std::vector<std::string>& arguments);

}  // namespace ingot::cli
