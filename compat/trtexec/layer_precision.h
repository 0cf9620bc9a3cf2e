#pragma once

#include "compat/trtexec/settings.h"

namespace ingot::exec {

/// Gives the layers what --layerPrecisions and --layerOutputTypes ask. A name that matches no layer is a constraint
/// that cannot be met.
void ask_layer_types(const BuildSettings& build, compat::Definition& network, const Logger& logger);

}  // namespace ingot::exec
