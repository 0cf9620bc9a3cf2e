#include "base/io/file.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/io/lfs_pointer.h"
#include "base/parallel.h"
#include "base/shape.h"
#include "base/text.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_on_file(std::string_view action, const std::string& path, int number = errno) {
  const char* remedy = "check the path and its permissions";
  if (number == ENOSPC || number == EDQUOT || number == EFBIG) remedy = "free some space or write elsewhere";
  if (number == EISDIR) remedy = "name a file, not a folder";
  throw Error(Code::io, fmt::format("cannot {} it: {}", action, std::generic_category().message(number)),
              "file " + quote(path), remedy);
}

Descriptor open_to_read(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail_on_file("read", path);
  // This reads nothing from a pipe, which `read_stream` checks.
  char start[32];
  const ssize_t got = pread(file.get(), start, sizeof(start), 0);
  if (got > 0) refuse_lfs_pointer({start, static_cast<size_t>(got)}, path);
  return file;
}

Bytes read_range(const Descriptor& file, const std::string& path, size_t offset, size_t size) {
  constexpr size_t piece = size_t{32} << 20;
  auto memory = allocate_host(size);
  run_in_parallel(ceil_div(size, piece), [&](size_t job) {
    const size_t end = std::min(size, (job + 1) * piece);
    for (size_t done = job * piece; done < end;) {
      const ssize_t got = pread(file.get(), static_cast<char*>(memory.get()) + done, end - done, offset + done);
      if (got < 0 && errno != EINTR) fail_on_file("read", path);
      if (got == 0) throw Error(Code::io, "it is shorter than expected", "file " + quote(path), "copy it again");
      done += std::max<ssize_t>(got, 0);
    }
  });
  return {std::move(memory), size};
}

Bytes read_stream(const Descriptor& file, const std::string& path) {
  std::string content;
  char piece[16384];
  for (;;) {
    const ssize_t got = read(file.get(), piece, sizeof(piece));
    if (got == 0) return Bytes::copy_of(content);
    if (got < 0 && errno != EINTR) fail_on_file("read", path);
    content.append(piece, std::max<ssize_t>(got, 0));
    refuse_lfs_pointer(content, path);
  }
}

std::string temporary_name(const std::string& path) {
  return fs::path(path).replace_filename(fmt::format(".ingot-{:08x}.part", std::random_device()()));
}

/// Follows symbolic links to the file that a write would reach, even if it does not exist yet.
std::string follow_links(const std::string& path) {
  constexpr int most_links = 40;
  fs::path file = path;
  for (int links = 0; links <= most_links; ++links) {
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(file, is_no_link);
    if (is_no_link) return file;
    file = file.parent_path() / target;
  }
  fail_on_file("write", path, ELOOP);
}

std::string descriptor_path(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

/// Gives the temporary file the permissions of the file that it replaces, and never wider ones.
void inherit_access(const Descriptor& temporary, const std::string& path, const struct stat& older) {
  constexpr const char* acl_name = "system.posix_acl_access";
  constexpr auto same_owner = static_cast<uid_t>(-1);
  // Only root may give a file away, and only a member may give it to a group.
  bool keeps_group = fchown(temporary.get(), older.st_uid, older.st_gid) == 0 ||
                     fchown(temporary.get(), same_owner, older.st_gid) == 0;
  std::string acl(std::max<ssize_t>(getxattr(path.c_str(), acl_name, nullptr, 0), 0), '\0');
  if (acl.empty()) {
    fremovexattr(temporary.get(), acl_name);  // The folder's default.
  } else {
    keeps_group = keeps_group && getxattr(path.c_str(), acl_name, acl.data(), acl.size()) == std::ssize(acl) &&
                  fsetxattr(temporary.get(), acl_name, acl.data(), acl.size(), 0) == 0;
  }
  // Where a file system has no modes, this fails and changes nothing.
  fchmod(temporary.get(), older.st_mode & (S_IRWXU | (keeps_group ? S_IRWXG : 0) | S_IRWXO));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Bytes read_file(const std::string& path) {
  const Descriptor file = open_to_read(path);
  struct stat status{};
  if (fstat(file.get(), &status) != 0) fail_on_file("read", path);
  const bool has_size = S_ISREG(status.st_mode) && status.st_size > 0;
  return has_size ? read_range(file, path, 0, status.st_size) : read_stream(file, path);
}

Bytes read_file(const std::string& path, size_t offset, size_t size) {
  return read_range(open_to_read(path), path, offset, size);
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  in_place_ = exists && (!S_ISREG(status.st_mode) || status.st_nlink == 0);
  if (in_place_) {
    temporary_ = Descriptor(open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    if (!temporary_) fail_on_file("write", path_);
    return;
  }
  path_ = follow_links(path_);
  const mode_t mode = exists ? 0600 : 0666;
  // An unnamed temporary file leaves nothing behind, even after SIGKILL.
  temporary_ = Descriptor(open(fs::path(path_).replace_filename(".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (!temporary_ || access(descriptor_path(temporary_).c_str(), F_OK) != 0) {
    temporary_path_ = temporary_name(path_);
    temporary_ = Descriptor(open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
    if (!temporary_) fail_on_file("write", path_);
  }
  if (exists) inherit_access(temporary_, path_, status);
}

AtomicFile::~AtomicFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(temporary_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_on_file("write", path_);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void AtomicFile::commit() {
  if (in_place_) return;
  if (fdatasync(temporary_.get()) != 0) fail_on_file("write", path_);
  if (temporary_path_.empty()) {
    std::string name = temporary_name(path_);
    if (linkat(AT_FDCWD, descriptor_path(temporary_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_on_file("write", path_);
    }
    temporary_path_ = std::move(name);
  }
  if (rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_on_file("write", path_);
  temporary_path_.clear();
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

std::string cache_folder() {
  fs::path root = environment("XDG_CACHE_HOME");
  if (!root.is_absolute()) root = fs::path(environment("HOME")) / ".cache";
  if (!root.is_absolute()) return {};
  const fs::path folder = root / "ingot";
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  return access(folder.c_str(), W_OK) == 0 ? folder.string() : std::string();
}

std::string own_folder() {
  static const char anchor = 0;
  Dl_info info{};
  void* extra = nullptr;
  dladdr1(&anchor, &info, &extra, RTLD_DL_LINKMAP);
  const auto* object = static_cast<const link_map*>(extra);
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  std::error_code ignored;
  return fs::canonical(is_library ? object->l_name : "/proc/self/exe", ignored).parent_path();
}

}  // namespace ingot
