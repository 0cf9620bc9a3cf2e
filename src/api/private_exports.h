#pragma once

#include <ingot/engine.h>

// Exported for Ingot's own Python package and TensorRT layer. They are no part of the public interface.
namespace ingot::internal {

/// As `Network::from_onnx`, but `progress` may cancel it.
INGOT_API Network read_network(const std::string& path, const ProgressCallback& progress);

/// Why requests may not be joined along the first axis; empty if the engine's model proves that they may.
INGOT_API std::string why_unbatchable(const Engine& engine);

/// Whether the plan that was built takes these shapes of all the inputs. `why_unbatchable` speaks of no other plan.
INGOT_API bool built_plan_takes(const Engine& engine, const std::map<std::string, Shape>& inputs);

/// Whether it is an input that a run may leave out, which `Engine::inputs` does not list.
INGOT_API bool is_optional_input(const Engine& engine, std::string_view name);

/// The `metadata_props` of the model that the engine was built from.
INGOT_API std::map<std::string, std::string> model_metadata(const Engine& engine);

/// Whether a run has already hit an error that `wait` will throw. It does not block.
INGOT_API bool has_deferred_error(const Context& context);

}  // namespace ingot::internal
