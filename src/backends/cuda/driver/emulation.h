#pragma once

#include <optional>

namespace ingot::cuda {

struct Architecture {
  int number;        ///< 75 for sm_75.
  int shared_bytes;  ///< The most that a block may opt in to.
};

/// The older architecture that INGOT_CUDA_ARCH names. Ingot then takes its tactics and limits, and compiles to its PTX,
/// so that one GPU can test them all. Throws if the variable names none.
std::optional<Architecture> emulated_architecture();

}  // namespace ingot::cuda
