#pragma once

#include <string>
#include <vector>

namespace ingot::cli {

/// Replaces this process with the server, which is written in Python.
[[noreturn]] void serve_command(const std::vector<std::string>& arguments);

}  // namespace ingot::cli
