#include "base/reporter.h"

#include <mutex>

#include "base/error.h"

namespace ingot {

struct Reporter::Sinks {
  Logger logger;
  ProgressCallback progress;
  std::recursive_mutex mutex;  // A callback may call back into Ingot.
};

Reporter::Reporter(Logger logger, ProgressCallback progress) : sinks_(std::make_shared<Sinks>()) {
  sinks_->logger = std::move(logger);
  sinks_->progress = std::move(progress);
}

void Reporter::log(Severity severity, fmt::string_view format, fmt::format_args arguments) const {
  if (!sinks_ || !sinks_->logger) return;
  const std::string message = fmt::vformat(format, arguments);
  const std::lock_guard lock(sinks_->mutex);
  sinks_->logger(severity, message);
}

void Reporter::progress(std::string_view phase, int64_t done, int64_t total) const {
  if (!sinks_ || !sinks_->progress) return;
  const std::lock_guard lock(sinks_->mutex);
  if (!sinks_->progress({std::string(phase), done, total})) fail(Code::cancelled, "cancelled while {}", phase);
}

}  // namespace ingot
