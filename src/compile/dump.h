#pragma once

#include <functional>
#include <string>

namespace ingot::passes {

/// Writes a file into the folder that INGOT_DUMP_IR names. Where it names none, `text` is not called.
void dump(std::string_view file_name, const std::function<std::string()>& text);

}  // namespace ingot::passes
