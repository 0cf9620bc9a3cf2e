#pragma once

#include <string>

namespace ingot::cuda {

constexpr int oldest_release = 12;
/// Pascal and Volta need CUDA 12's libraries, whichever driver they have.
constexpr int oldest_architecture_of_cuda_13 = 75;

/// The CUDA release whose libraries are used: that of the headers if its NVRTC is there and the driver runs it, or else
/// the other; but CUDA 12 first if a GPU needs it. What Ingot calls is the same in both, so one build serves either.
int library_release();

/// How to get a release's libraries.
std::string library_remedy(int release = library_release());

}  // namespace ingot::cuda
