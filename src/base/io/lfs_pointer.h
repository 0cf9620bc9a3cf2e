#pragma once

#include <string>
#include <string_view>

// A clone made without Git LFS holds a short text in place of each large file.

namespace ingot {

/// Whether a file that starts so is such a text.
bool is_lfs_pointer(std::string_view start);
/// Throws `io` if it is. The path may be empty.
void refuse_lfs_pointer(std::string_view start, const std::string& path = {});

}  // namespace ingot
