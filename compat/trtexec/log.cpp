#include "compat/trtexec/log.h"

#include <fmt/core.h>

#include <cstdio>
#include <ctime>

#include "cli_support/console.h"

namespace ingot::exec {
namespace {

std::string stamped(char level, std::string_view line) {
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  char time[32] = {};
  std::strftime(time, sizeof(time), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
  return fmt::format("[{}] [{}] {}", time, level, line);
}

/// Flushed, so that a script that follows both streams sees them in order.
void log_result(char level, std::string_view line) {
  cli::print_result(stamped(level, line));
  std::fflush(stdout);
}

}  // namespace

void log_info(std::string_view line) {
  log_result('I', line);
}

void log_warning(std::string_view line) {
  cli::print_note(stamped('W', line));
}

void log_error(std::string_view line) {
  cli::print_note(stamped('E', line));
}

Logger make_logger(bool verbose) {
  return [verbose](Severity severity, const std::string& message) {
    if (severity == Severity::warning) log_warning(message);
    if (severity == Severity::info) log_info(message);
    if (severity == Severity::verbose && verbose) log_result('V', message);
  };
}

}  // namespace ingot::exec
