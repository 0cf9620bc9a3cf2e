#pragma once

#include <ingot/options.h>

#include <chrono>
#include <string_view>

// Results go to stdout; notes, progress and errors to stderr.

namespace ingot::cli {

void print_result(std::string_view line);
void print_note(std::string_view line);
void print_error(std::string_view message);
/// Throws if stdout did not take the results.
void finish_output();

Logger console_logger(bool verbose);
/// Redraws one line where stderr is a terminal, and is empty otherwise.
ProgressCallback console_progress();

class Stopwatch {
 public:
  double ms() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace ingot::cli
