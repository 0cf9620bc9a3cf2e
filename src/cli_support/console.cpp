#include "cli_support/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"

namespace ingot::cli {
namespace {

bool shows_progress() {
  return isatty(STDERR_FILENO) == 1 && environment("TERM") != "dumb";
}

void write_text(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
}

void print_line(std::FILE* stream, std::string_view line) {
  if (shows_progress()) write_text(stderr, "\r\x1b[K");
  write_text(stream, std::string(line) + '\n');
}

}  // namespace

void print_result(std::string_view line) {
  print_line(stdout, line);
}

void print_note(std::string_view line) {
  print_line(stderr, line);
}

void print_error(std::string_view message) {
  print_note(fmt::format("error: {}", message));
}

void finish_output() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return;
  fail(Code::io, Remedy{"check where it is redirected to"}, "cannot write the results to the standard output");
}

Logger console_logger(bool verbose) {
  return [verbose](Severity severity, const std::string& message) {
    if (severity == Severity::verbose && !verbose) return;
    print_note(severity == Severity::warning ? "warning: " + message : message);
  };
}

ProgressCallback console_progress() {
  if (!shows_progress()) return {};
  return [stopwatch = Stopwatch()](const Progress& progress) {
    constexpr int64_t width = 24;
    std::string bar;
    if (progress.total > 1) {
      const int64_t filled = std::clamp<int64_t>(width * progress.done / progress.total, 0, width);
      bar = fmt::format(" [{}{}] {}/{}", std::string(filled, '#'), std::string(width - filled, '.'), progress.done,
                        progress.total);
    }
    write_text(stderr, fmt::format("\r\x1b[K{}{} {:.0f} s", progress.phase, bar, stopwatch.ms() / 1000));
    return true;
  };
}

}  // namespace ingot::cli
