#include "compile/dump.h"

#include <filesystem>

#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"

namespace ingot::passes {

void dump(std::string_view file_name, const std::function<std::string()>& text) {
  const std::string folder = environment("INGOT_DUMP_IR");
  if (folder.empty()) return;
  std::error_code ignored;  // If this fails, so does the write, with the reason.
  std::filesystem::create_directories(folder, ignored);
  write_file(fmt::format("{}/{}", folder, file_name), text());
}

}  // namespace ingot::passes
