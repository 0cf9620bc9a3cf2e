#pragma once

#include <ingot/engine.h>

#include "tensor_files.h"

namespace ingot::cli {

/// Adds the inputs that `given` lacks, in the shapes asked for or else those that the engine was tuned for.
/// The data is random but valid: indices are in range, and masks and other integers are ones.
Tensors complete_inputs(const Engine& engine, Tensors given, const std::map<std::string, ShapeRange>& shapes);

}  // namespace ingot::cli
