#pragma once

#include <fmt/core.h>
#include <ingot/options.h>

#include <functional>
#include <memory>
#include <string_view>

namespace ingot {

/// The caller's logger and progress callback, safe to use from any thread. Copies report to the same place.
class Reporter {
 public:
  /// Reports nothing.
  Reporter() = default;
  explicit Reporter(Logger logger, ProgressCallback progress = {});

  template <typename... Args>
  void verbose(fmt::format_string<Args...> format, Args&&... arguments) const {
    log(Severity::verbose, format, fmt::make_format_args(arguments...));
  }
  template <typename... Args>
  void info(fmt::format_string<Args...> format, Args&&... arguments) const {
    log(Severity::info, format, fmt::make_format_args(arguments...));
  }
  template <typename... Args>
  void warning(fmt::format_string<Args...> format, Args&&... arguments) const {
    log(Severity::warning, format, fmt::make_format_args(arguments...));
  }

  /// Throws `cancelled` if the caller asks for that.
  void progress(std::string_view phase, int64_t done, int64_t total) const;

 private:
  struct Sinks;
  void log(Severity severity, fmt::string_view format, fmt::format_args arguments) const;

  std::shared_ptr<Sinks> sinks_;
};

/// Reports that progress and runs `work`, during which `poll_cancellation` on this thread reports it again about ten
/// times a second. Once the caller has cancelled, this throws `cancelled`, even if `work` catches it.
void run_cancellable(const Reporter& reporter, const Progress& progress, const std::function<void()>& work);

/// For work that has no reporter at hand: throws `cancelled` if the caller asks for that. It takes nanoseconds, and
/// does nothing outside `run_cancellable`.
void poll_cancellation();

}  // namespace ingot
