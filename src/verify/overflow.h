#pragma once

#include "verify/rebuilder.h"

namespace ingot::verification {

/// A value that is finite in float32, and not in the float16 that holds it.
struct Overflow {
  std::string place;  ///< The ONNX nodes that compute it, or the input.
  double magnitude = 0;
};

/// The first overflow when the oracle evaluates the case's optimised graph.
std::optional<Overflow> find_overflow(const Rebuilder& rebuilder, const Case& given);

}  // namespace ingot::verification
