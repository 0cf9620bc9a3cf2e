#pragma once

#include <span>

namespace ingot::cuda {

struct EmbeddedHeader {
  const char* name;
  const char* text;
};

/// The files in kernels/, as they were when Ingot was built.
std::span<const EmbeddedHeader> embedded_headers();

}  // namespace ingot::cuda
