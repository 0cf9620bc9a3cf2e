#include "cli_support/destinations.h"

#include <filesystem>

#include "api/internals.h"
#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"

namespace ingot::cli {
namespace {

/// Neither need exist yet. Terminals and pipes never count, since several outputs may share one.
bool are_one_file(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (a.empty() || b.empty()) return false;
  if (fs::exists(a, ignored)) return fs::is_regular_file(a, ignored) && fs::equivalent(a, b, ignored);
  const auto in_full = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return !in_full(a).empty() && in_full(a) == in_full(b);
}

}  // namespace

std::vector<ProtectedFile> files_of_model(const std::string& path, const Network& network) {
  std::vector<ProtectedFile> files = {{path, "its own model"}};
  for (const std::string& file : Internals::model(network).external_files) {
    files.push_back({file, "its model's external data"});
  }
  return files;
}

void check_destination(const std::string& path, std::string_view what, std::string_view flag,
                       const std::vector<ProtectedFile>& protected_files) {
  for (const ProtectedFile& file : protected_files) {
    if (!are_one_file(path, file.path)) continue;
    throw Error(Code::invalid_argument, fmt::format("{} would replace {}", what, file.role), "file " + quote(path),
                fmt::format("give {} another path", flag));
  }
  std::error_code ignored;
  if (!std::filesystem::is_fifo(path, ignored)) const AtomicFile trial(path);
}

}  // namespace ingot::cli
