#pragma once

#include <string>

namespace ingot::cuda {

constexpr int oldest_release = 12;

/// The CUDA release whose libraries are used: that of the headers if its NVRTC is there and the driver runs it, or else
/// the other. What Ingot calls is the same in both, so one build serves either.
int library_release();

/// How to get that release's libraries.
std::string library_remedy();

}  // namespace ingot::cuda
