#pragma once

#include <functional>

#include "engine_file/image.h"

// The bytes of an engine file; docs/engine-format.md describes them.

namespace ingot {

constexpr uint32_t engine_format_version = 1;

/// Hands the file to `write` piece by piece, copying no weights. Equal images give equal bytes.
void write_engine(const EngineImage& image, const std::function<void(std::string_view)>& write);
/// Replaces the file atomically.
void save_engine(const EngineImage& image, const std::string& path);
/// Checks every byte. The image shares `file`, which is aligned as `allocate_host` does it.
EngineImage read_engine(const Bytes& file);

/// Whether a file that starts with these bytes is an engine: Ingot's or TensorRT's, and perhaps damaged.
bool starts_like_engine(std::string_view start);
/// A hash of the image's whole content.
std::string fingerprint(const EngineImage& image);

}  // namespace ingot
