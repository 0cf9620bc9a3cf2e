#include "compat/core/engine/profile_images.h"

#include <sstream>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "engine_file/container.h"

// Released engines hold this form. After its first line the index has one with the size of the first image's pool, and
// one for each further image: the position of its file, and then those of its blobs.

namespace ingot::compat {
namespace {

constexpr std::string_view index_title = "Ingot: further profiles\n";

Blob blob_of(std::string_view text) {
  return {Bytes::copy_of(text), hash_bytes(text)};
}

}  // namespace

EngineImage join_images(std::vector<EngineImage> images) {
  EngineImage joined = std::move(images.front());
  if (images.size() == 1) return joined;
  std::multimap<uint64_t, size_t> by_checksum;
  for (size_t at = 0; at < joined.pool.size(); ++at) by_checksum.emplace(joined.pool[at].checksum, at);
  const auto position_of = [&](const Blob& blob) {
    for (auto [known, end] = by_checksum.equal_range(blob.checksum); known != end; ++known) {
      if (joined.pool[known->second].bytes == blob.bytes) return std::to_string(known->second);
    }
    joined.pool.push_back(blob);
    return std::to_string(by_checksum.emplace(blob.checksum, joined.pool.size() - 1)->second);
  };
  std::string index = fmt::format("{}{}\n", index_title, joined.pool.size());
  for (EngineImage& image : std::span(images).subspan(1)) {
    const std::string pool = join(std::exchange(image.pool, {}), " ", position_of);
    std::string file;
    write_engine(image, [&](std::string_view piece) { file += piece; });
    index += position_of(blob_of(file)) + " " + pool + "\n";
  }
  joined.pool.push_back(blob_of(index));
  return joined;
}

bool has_further_images(const EngineImage& joined) {
  return !joined.pool.empty() && joined.pool.back().bytes.text().starts_with(index_title);
}

std::vector<EngineImage> split_images(EngineImage joined) {
  std::vector<EngineImage> images(1);
  if (has_further_images(joined)) {
    const auto blob = [&](size_t position) {
      if (position < joined.pool.size()) return joined.pool[position];
      fail(Code::invalid_engine, Remedy{"build the engine again"}, "the engine is damaged in its index of profiles");
    };
    std::istringstream index(std::string(joined.pool.back().bytes.text().substr(index_title.size())));
    size_t own_blobs = SIZE_MAX;
    index >> own_blobs;
    blob(own_blobs);
    for (size_t position = 0; index >> position;) {
      const Bytes file = blob(position).bytes;
      images.push_back(read_engine(Bytes::copy_of(file.text())));
      images.back().mapping = joined.mapping;
      std::string line;
      std::getline(index, line);
      for (std::istringstream positions(line); positions >> position;) images.back().pool.push_back(blob(position));
    }
    joined.pool.resize(own_blobs);
  }
  images.front() = std::move(joined);
  return images;
}

}  // namespace ingot::compat
