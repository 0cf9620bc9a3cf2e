#pragma once

// Ingot has no safety runtime. Code that only includes this header compiles; code that names `safe::` does not.
#include "NvInferRuntimePlugin.h"
