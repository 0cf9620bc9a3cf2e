#pragma once

#include <ingot/engine.h>

// Exported for Ingot's own Python package and TensorRT layer. They are no part of the public interface.
namespace ingot::internal {

/// Why requests may not be joined along the first axis; empty if the engine's model proves that they may.
INGOT_API std::string why_unbatchable(const Engine& engine);

/// Whether a run has already hit an error that `wait` will throw. It does not block.
INGOT_API bool has_deferred_error(const Context& context);

}  // namespace ingot::internal
