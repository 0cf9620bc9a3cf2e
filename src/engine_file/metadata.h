#pragma once

#include "engine_file/image.h"

namespace ingot {

/// Where a blob lies in the file.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t checksum = 0;
};

/// The image's options, target and plan version, with `extents`.
std::string write_metadata(const EngineImage& image, const std::vector<Extent>& extents);
/// Fills those parts of `image`, and returns the extents. `bytes` is aligned to 8.
std::vector<Extent> read_metadata(const Bytes& bytes, EngineImage& image);

}  // namespace ingot
