#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/io/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli_support/console.h"

namespace ingot::cli {
namespace {

struct Part {
  const char* name;
  const char* path;   ///< From the prefix.
  const char* proof;  ///< A file that shows that the part is installed.
};

constexpr std::array<Part, 7> parts = {{
    {"include", "include", "include/ingot/c_api.h"},
    {"lib", "lib", "lib/libingot.so"},
    {"library", "lib/" INGOT_SONAME, "lib/" INGOT_SONAME},
    {"cmake", "lib/cmake/ingot", "lib/cmake/ingot"},
    {"pkg-config", "lib/pkgconfig", "lib/pkgconfig/ingot.pc"},
    {"triton", "lib", "lib/ingot/libtriton_ingot.so"},
    {"onnxruntime", "lib/ingot/libonnxruntime_providers_ingot.so", "lib/ingot/libonnxruntime_providers_ingot.so"},
}};

}  // namespace

void paths_command(const std::string& name) {
  const std::filesystem::path prefix = std::filesystem::path(own_folder()).parent_path();
  const auto is_installed = [&](const Part& part) { return std::filesystem::exists(prefix / part.proof); };
  if (name.empty()) {
    for (const Part& part : parts) {
      print_result(fmt::format("{:12} {}", part.name, is_installed(part) ? (prefix / part.path).string() : "absent"));
    }
    return;
  }
  const auto* part = std::ranges::find(parts, name, &Part::name);
  if (part == parts.end()) {
    fail(Code::invalid_argument, Remedy{"use one of " + join(parts, ", ", [](const Part& each) { return each.name; })},
         "there is no path {}", quote(name));
  }
  if (!is_installed(*part)) {
    fail(Code::io, Remedy{"see docs/building.md"}, "this installation has no {}",
         quote((prefix / part->proof).string()));
  }
  print_result((prefix / part->path).string());
}

}  // namespace ingot::cli
