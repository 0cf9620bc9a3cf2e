#pragma once

#include <ingot/engine.h>

// Exported for the Python package's server alone. It is no part of the public interface.
namespace ingot::internal {

/// Why requests may not be joined along the first axis; empty if the engine's model proves that they may.
INGOT_API std::string why_unbatchable(const Engine& engine);

}  // namespace ingot::internal
