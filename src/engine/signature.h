#pragma once

#include <ingot/network.h>
#include <ingot/options.h>

#include "graph/graph.h"
#include "network/model.h"

// Inputs and outputs, as the public API describes them.

namespace ingot {

TensorInfo describe(const std::string& name, const Type& type);
/// From what the model declares, where it has not been imported.
TensorInfo describe(const onnx::ValueInfo& declared, const BuildOptions& options);
/// Those that each run must give.
std::vector<TensorInfo> declared_inputs(const onnx::Model& model, const BuildOptions& options);
/// Those of the optional type, and those whose initializer is only a default, as it is from IR version 4 on.
std::vector<TensorInfo> declared_optional_inputs(const onnx::Model& model);
onnx::ValueInfo to_onnx(const TensorInfo& info);

/// Whether each dimension is fixed or has a stated range, which may come from another input that shares its name.
bool is_bounded(const Dims& shape);

/// `"a", "b"`, or "none".
std::string names_text(const std::vector<TensorInfo>& infos);

}  // namespace ingot
