#pragma once

#include "NvInfer.h"

/// Ingot has no library of plugins to register. Those of your own go through `getPluginRegistry()->loadLibrary`.
inline bool initLibNvInferPlugins(void* /*logger*/, const char* /*pluginNamespace*/) noexcept {
  return true;
}
