#include "base/io/lfs_pointer.h"

#include "base/error.h"
#include "base/text.h"

namespace ingot {

bool is_lfs_pointer(std::string_view start) {
  return start.starts_with("version https://git-lfs");
}

void refuse_lfs_pointer(std::string_view start, const std::string& path) {
  if (!is_lfs_pointer(start)) return;
  throw Error(Code::io, "it is a Git LFS pointer", path.empty() ? "" : "file " + quote(path),
              "run `git lfs pull` to fetch the file itself");
}

}  // namespace ingot
