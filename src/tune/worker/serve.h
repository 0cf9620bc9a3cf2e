#pragma once

#include "plan/backend.h"

namespace ingot::worker {

/// The whole life of a worker: opens the device that its one argument names, and answers the tuner's requests.
[[noreturn]] void serve(const std::vector<std::string>& command_line, Backend& (*find_backend)(Device::Kind));

}  // namespace ingot::worker
