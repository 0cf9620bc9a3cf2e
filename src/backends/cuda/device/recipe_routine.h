#pragma once

#include "backends/cuda/device/gpu.h"
#include "backends/cuda/generate/recipe.h"
#include "plan/backend.h"

namespace ingot::cuda {

/// Runs a recipe, given the cubin of its source.
std::unique_ptr<Routine> load_recipe(Gpu& gpu, Recipe recipe, const Bytes& cubin);

}  // namespace ingot::cuda
