#pragma once

#include "graph/graph.h"

// How a moved or gathered value lies in the memory that it is read from.

namespace ingot::passes {

/// For each axis, a number that grows with the distance between neighbours along it; 0 where they are one element.
/// Sizes are given a typical value, so this guides choices and proves nothing.
std::vector<double> typical_strides(Value value);

/// The axes from the outermost in memory to the innermost. Those without a stride keep their places.
Axes memory_order(const std::vector<double>& strides);

}  // namespace ingot::passes
