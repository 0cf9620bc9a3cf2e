#pragma once

#include <string>

namespace ingot {

/// Where `ingot-worker` is installed; empty if it is not.
std::string worker_path();

}  // namespace ingot
