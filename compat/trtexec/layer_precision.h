#pragma once

#include "compat/trtexec/settings.h"

namespace ingot::exec {

/// What --layerPrecisions and --layerOutputTypes ask, as `BuildOptions::float_layers` for the options' precision and
/// device. A constraint that cannot be met throws under `obey`, and warns under `prefer`.
std::vector<std::string> layers_to_keep(const BuildSettings& build, const Network& network,
                                        const BuildOptions& options);

}  // namespace ingot::exec
