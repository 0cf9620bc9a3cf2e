#pragma once

#include "NvInfer.h"

/// There is nothing to do: the creators of the NMS plugins are always in the registry.
inline bool initLibNvInferPlugins(void* /*logger*/, const char* /*pluginNamespace*/) noexcept {
  return true;
}
