#pragma once

#include "engine_file/image.h"

// Several engines of one model in one file.

namespace ingot::compat {

/// The first image, with blobs added to its pool: those that only the others have, each other's file without its
/// pool, and last an index of these. A reader that knows nothing of them sees the first image.
EngineImage join_images(std::vector<EngineImage> images);
std::vector<EngineImage> split_images(EngineImage joined);
bool has_further_images(const EngineImage& joined);

}  // namespace ingot::compat
