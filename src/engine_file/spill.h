#pragma once

#include "engine_file/image.h"

// Once its weights are on a GPU, an engine needs its file only to be saved or compiled again. So the file's bytes move
// out of memory, into a private copy on disk that has no name and is mapped. The original would not do: overwriting a
// mapped file changes the mapping, or raises SIGBUS.

namespace ingot {

/// The same image, with its blobs in such a copy. Nothing if it is small, or no folder on a disk has room.
std::optional<EngineImage> spilled(const EngineImage& image);

/// Gives back the pages of the copy that have been read. Does nothing for an image in memory. Thread-safe.
void release_pages(const EngineImage& image);

}  // namespace ingot
