#pragma once

#include "compat/trtexec/settings.h"

namespace ingot::exec {

/// Loads the engine if one is named, and otherwise builds the model.
std::shared_ptr<compat::EngineSet> open_engine(const Settings& settings);

}  // namespace ingot::exec
