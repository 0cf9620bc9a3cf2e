#pragma once

#include "plan/plan.h"

namespace ingot {

/// Fuses a graph into steps, with no tactics yet. Any valid graph will do, optimised or not.
/// For CUDA, a MatMul's constant b is laid out with stride 1 along K, which is what tensor cores read.
Program lower(const Graph& graph, Device::Kind device);

}  // namespace ingot
