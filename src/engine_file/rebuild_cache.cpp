#include "engine_file/rebuild_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/hash.h"
#include "base/io/file.h"
#include "engine_file/container.h"
#include "plan/archive/archive.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

void forget_oldest(const std::string& folder) {
  constexpr size_t kept_engines = 8;
  std::error_code failure;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (fs::directory_iterator entry(folder, failure), end; !failure && entry != end; entry.increment(failure)) {
    std::error_code ignored;
    if (entry->path().extension() == ".ingot") entries.emplace_back(entry->last_write_time(ignored), entry->path());
  }
  std::ranges::sort(entries, std::greater());
  for (size_t index = kept_engines; index < entries.size(); ++index) fs::remove(entries[index].second, failure);
}

}  // namespace

RebuildCache::RebuildCache(const EngineImage& original, const Target& target) : target_(target) {
  const std::string root = cache_folder();
  if (root.empty()) return;
  const EngineImage wanted{.target = target, .plan_version = plan_version};
  folder_ = root + "/rebuilt";
  path_ = fmt::format("{}/{}.ingot", folder_, digest(fingerprint(original) + fingerprint(wanted)));
}

std::optional<EngineImage> RebuildCache::find() const {
  if (path_.empty()) return std::nullopt;
  try {
    EngineImage image = read_engine(read_file(path_));
    if (!why_unfit(image, target_).empty()) return std::nullopt;
    utimensat(AT_FDCWD, path_.c_str(), nullptr, 0);
    return image;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void RebuildCache::store(const EngineImage& rebuilt) const {
  if (path_.empty()) return;
  mkdir(folder_.c_str(), 0700);
  save_engine(rebuilt, path_);
  forget_oldest(folder_);
}

}  // namespace ingot
