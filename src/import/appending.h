#pragma once

#include "network/model.h"

namespace ingot::frontend {

/// Whether a Loop's body does nothing with its carried sequence `carried` but add tensors at the end. A trip can then
/// start from an empty sequence, and need not copy the earlier trips' tensors.
bool only_appends(const onnx::Graph& body, size_t carried);

}  // namespace ingot::frontend
