#pragma once

#include "NvInfer.h"

// Ingot has no such parser. Code that only includes this header or names the class compiles; code that uses it does
// not.
namespace nvcaffeparser1 {
class ICaffeParser;
}  // namespace nvcaffeparser1
