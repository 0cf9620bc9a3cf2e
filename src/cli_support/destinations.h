#pragma once

#include <ingot/network.h>

#include <string>
#include <vector>

namespace ingot::cli {

/// A file that the command reads or writes already, and what it is, such as "its own model".
struct ProtectedFile {
  std::string path;
  std::string role;
};

/// The model's file, and those of its external data.
std::vector<ProtectedFile> files_of_model(const std::string& path, const Network& network);

/// Throws if `path` is unwritable or protected, so that a command fails before it tunes. `what` is like "the engine".
void check_destination(const std::string& path, std::string_view what, std::string_view flag,
                       const std::vector<ProtectedFile>& protected_files);

}  // namespace ingot::cli
