#pragma once

#include "inspect/description.h"

// An engine's description in the form of TensorRT's engine inspector. A layer is a step of the plan.

namespace ingot::compat {

/// Without steps where the plan depends on the values of inputs.
EngineDescription describe_layers(const EngineImage& image);

/// Its ONNX nodes, as "conv + relu". The step's number keeps it unique.
std::string layer_name(const StepDescription& step);
std::string layer_line(const StepDescription& step);
std::string layer_json(const StepDescription& step);
/// "Layers" and "Bindings". Unless `detailed`, a layer is only its name.
std::string layers_json(const EngineDescription& engine, bool detailed);

}  // namespace ingot::compat
