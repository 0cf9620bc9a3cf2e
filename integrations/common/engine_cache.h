#pragma once

#include <functional>

#include "integrations/common/settings.h"
#include "network/model.h"

namespace ingot::integration {

/// Stands for a model's structure and weights.
std::string digest_of(const onnx::Model& model);

/// Builds the network that `make` gives, unless the settings name a cache that has its engine. `identify` gives the
/// model's digest, and is called only where there is a cache.
Engine build_or_reuse(const std::function<Network()>& make, const std::function<std::string()>& identify,
                      const Settings& settings);

}  // namespace ingot::integration
