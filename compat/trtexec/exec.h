#pragma once

#include <string>
#include <vector>

namespace ingot::exec {

/// `ingot exec`, given the words after it. Returns the exit status.
int run(const std::vector<std::string>& words);

}  // namespace ingot::exec
