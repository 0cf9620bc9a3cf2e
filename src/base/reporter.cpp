#include "base/reporter.h"

#include <cxxabi.h>

#include <mutex>

#include "base/error.h"

namespace ingot {
namespace {

/// An exception from the host's callback cancels the work, and is not reported as a bug in Ingot.
template <typename Call>
auto call_host(std::string_view callback, const Call& call) {
  try {
    return call();
  } catch (const Error&) {
    throw;
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being cancelled.
  } catch (const std::exception& error) {
    fail(Code::cancelled, "cancelled, since the {} threw an exception: {}", callback, error.what());
  } catch (...) {
    fail(Code::cancelled, "cancelled, since the {} threw an exception of unknown type", callback);
  }
}

}  // namespace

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
  call_host("logger", [&] { sinks_->logger(severity, message); });
}

void Reporter::progress(std::string_view phase, int64_t done, int64_t total) const {
  if (!sinks_ || !sinks_->progress) return;
  const std::lock_guard lock(sinks_->mutex);
  const Progress now{std::string(phase), done, total};
  if (!call_host("progress callback", [&] { return sinks_->progress(now); }))
    fail(Code::cancelled, "cancelled while {}", phase);
}

}  // namespace ingot
