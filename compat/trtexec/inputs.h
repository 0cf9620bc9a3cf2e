#pragma once

#include "compat/trtexec/settings.h"
#include "engine/compiled.h"

namespace ingot::exec {

/// The profiles to build: those of the flags, else one for the shapes to run.
std::vector<compat::Profile> profiles_to_build(const Settings& settings, const std::vector<TensorInfo>& inputs);
/// The inputs of --loadInputs, and random ones for the rest, in the shapes to run.
Tensors make_inputs(const Settings& settings, const Engine& engine);
/// A file that holds just the elements.
Tensor read_raw(const std::string& path, DataType type, const Shape& shape);

}  // namespace ingot::exec
