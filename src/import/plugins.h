#pragma once

#include "import/scope.h"
#include "plugin/definition.h"

namespace ingot::frontend {

/// Imports a node whose operator is a plugin's code.
Items import_plugin(const Scope& scope, const onnx::Node& node, const Items& inputs,
                    const std::shared_ptr<const PluginDefinition>& definition);

}  // namespace ingot::frontend
