#pragma once

#include <string>

#include "backends/cuda/driver/shared_library.h"
#include "base/io/bytes.h"

namespace ingot::cuda {

/// NVRTC's version and path. Throws `device_unavailable` if there is none.
const LibraryInfo& nvrtc_info();

/// Compiles `source`, which may include the embedded headers, to a cubin; 90 means sm_90a. Gives PTX instead
/// for a GPU that is newer than NVRTC, and for an emulated architecture.
/// Thread-safe, needs no device, and remembers recent results.
Bytes compile_cubin(const std::string& source, int architecture);

}  // namespace ingot::cuda
