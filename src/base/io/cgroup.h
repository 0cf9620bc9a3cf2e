#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ingot {

/// The tightest CPU quota of a process's cgroup and those above it, in v1 or v2, rounded up to whole cores.
/// `process` is its folder in /proc.
std::optional<int64_t> cgroup_cores(const std::string& process = "/proc/self");

}  // namespace ingot
