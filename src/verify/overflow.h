#pragma once

#include "verify/workbench.h"

namespace ingot::verification {

/// A value that is finite in float32, and not in the float16 that holds it.
struct Overflow {
  std::string place;  ///< The ONNX nodes that compute it, or the input.
  double magnitude = 0;
};

/// The first, by the oracle, in the graph that the passes make of the case.
std::optional<Overflow> find_overflow(const Workbench& workbench, const Case& given);

}  // namespace ingot::verification
