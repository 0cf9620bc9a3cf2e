#include "engine_file/spill.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/io/file.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot {
namespace {

constexpr size_t smallest_spill = size_t{4} << 20;

std::vector<std::string> spill_folders() {
  const std::string named = environment("INGOT_SPILL_FOLDER");
  if (named == "none") return {};
  return named.empty() ? std::vector<std::string>{cache_folder(), "/var/tmp"} : std::vector{named};
}

/// Invalid unless the folder is on a disk with plenty of room.
Descriptor open_unnamed(const std::string& folder, size_t bytes) {
  struct statfs disk{};
  if (statfs(folder.c_str(), &disk) != 0 || disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC ||
      disk.f_bavail * disk.f_bsize < 2 * bytes) {
    return Descriptor();
  }
  return Descriptor(open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
}

bool write_at(const Descriptor& file, std::string_view bytes, size_t offset) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(file.get(), bytes.data() + done, bytes.size() - done, offset + done);
    if (written < 0 && errno != EINTR) return false;
    done += std::max<ssize_t>(written, 0);
  }
  return true;
}

}  // namespace

std::optional<EngineImage> spilled(const EngineImage& image) {
  EngineImage result = image;
  std::vector<Blob*> blobs = {&result.source, &result.plan};
  for (Blob& blob : result.pool) blobs.push_back(&blob);
  std::vector<size_t> offsets;
  size_t size = 0;
  for (const Blob* blob : blobs) offsets.push_back(std::exchange(size, round_up(size + blob->bytes.size(), 64)));

  // Writing past the limit would raise SIGXFSZ.
  rlimit file_size = {};
  if (size < smallest_spill || getrlimit(RLIMIT_FSIZE, &file_size) != 0 || size > file_size.rlim_cur) return {};
  for (const std::string& folder : spill_folders()) {
    const Descriptor file = open_unnamed(folder, size);
    bool is_whole = static_cast<bool>(file);
    for (size_t i = 0; is_whole && i < blobs.size(); ++i) is_whole = write_at(file, blobs[i]->bytes.text(), offsets[i]);
    void* start = is_whole ? mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0) : MAP_FAILED;
    if (start == MAP_FAILED) continue;
    result.mapping = Bytes(std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); }), size);
    for (size_t i = 0; i < blobs.size(); ++i)
      blobs[i]->bytes = result.mapping.slice(offsets[i], blobs[i]->bytes.size());
    return result;
  }
  return {};
}

void release_pages(const EngineImage& image) {
  if (!image.mapping.empty())
    madvise(const_cast<std::byte*>(image.mapping.data()), image.mapping.size(), MADV_DONTNEED);
}

}  // namespace ingot
