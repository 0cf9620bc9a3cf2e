#pragma once

#include "backends/cpu/routines/routines.h"

// The adapter for oneDNN 2.6 and 3.x. Nothing else includes its headers.

namespace ingot::cpu::onednn {

/// Makes oneDNN create its process-wide objects, so that their exit handlers are registered now.
void start();
/// "2.6.3".
std::string version();
/// An address within the library.
const void* library_address();

/// The primitive to run a step with. An inner product takes a MatMul with one fixed b, and a dense a and result.
enum class Form { matmul, inner_product, convolution };

/// It prepares no launch at sizes that oneDNN refuses.
std::unique_ptr<Routine> load(const LoadRequest& request, Form form);

}  // namespace ingot::cpu::onednn
