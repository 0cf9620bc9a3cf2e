#pragma once

#include <ingot/engine.h>

#include "engine_file/image.h"
#include "inspect/description.h"

// Exported for compat/core, which works on models and engine images. They are no part of the public interface.
namespace ingot::internal {

INGOT_API Network network_of(onnx::Model model);
INGOT_API const onnx::Model& model_of(const Network& network);
INGOT_API const EngineImage& image_of(const Engine& engine);
/// Weights that lie at the same address in `sharing` are not copied to the device again.
INGOT_API Engine engine_of(EngineImage image, const LoadOptions& options, const Engine* sharing);

/// The engine with other types for these inputs and outputs. It keeps the tactics of the steps that stay.
INGOT_API Engine retyped(const Engine& engine, const std::map<std::string, DataType>& io_types);
/// The initializers of `other`. Throws unless it has the graph of `own`.
INGOT_API std::map<std::string, Tensor> weights_for(const onnx::Model& own, const onnx::Model& other);

/// The memory to lend for inputs of these shapes, in the engine's order. 0 where only a run can tell.
INGOT_API size_t arena_bytes(const Engine& engine, const std::vector<Shape>& inputs);
/// The most that the output at that position can take in any run; -1 if there is no such bound.
INGOT_API int64_t largest_output_bytes(const Engine& engine, int output);
/// A context that allocates nothing before it runs.
INGOT_API Context empty_context(const Engine& engine);
/// Later runs keep their temporaries there, if those fit.
INGOT_API void lend_arena(Context& context, void* memory, size_t bytes);

struct StepTime {
  StepDescription step;
  double ms = 0;
};

/// Runs and waits, timing each step alone.
INGOT_API std::vector<StepTime> run_timed(const Engine& engine, Context& context, void* stream);

}  // namespace ingot::internal
