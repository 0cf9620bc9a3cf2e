#pragma once

#include <ingot/options.h>

#include <string_view>

// Lines in trtexec's form, "[MM/DD/YYYY-HH:MM:SS] [I] ...". As there, only warnings and errors go to stderr.

namespace ingot::exec {

void log_info(std::string_view line);
void log_warning(std::string_view line);
void log_error(std::string_view line);
Logger make_logger(bool verbose);

}  // namespace ingot::exec
