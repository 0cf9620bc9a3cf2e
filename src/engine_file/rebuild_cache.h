#pragma once

#include "engine_file/image.h"

namespace ingot {

/// Keeps, in the user's cache folder, what an engine became when it was rebuilt for another target.
/// It holds the few engines that were used last. Without a folder to write in, it holds nothing.
class RebuildCache {
 public:
  RebuildCache(const EngineImage& original, const Target& target);

  /// Nothing where the entry is missing or damaged.
  std::optional<EngineImage> find() const;
  void store(const EngineImage& rebuilt) const;

 private:
  std::string folder_;
  std::string path_;
  Target target_;
};

}  // namespace ingot
