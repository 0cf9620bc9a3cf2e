#include "base/reporter.h"

#include <cxxabi.h>

#include <ctime>
#include <mutex>
#include <optional>
#include <utility>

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

constexpr int64_t poll_interval_ms = 100;

int64_t coarse_clock_ms() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

struct CancellableWork {
  const Reporter& reporter;
  const Progress& progress;
  int64_t next_poll_ms = 0;
  std::optional<Error> cancellation = {};
};

thread_local CancellableWork* current_work = nullptr;

class CurrentWork {
 public:
  explicit CurrentWork(CancellableWork* work) : outer_(std::exchange(current_work, work)) {}
  CurrentWork(const CurrentWork&) = delete;
  CurrentWork& operator=(const CurrentWork&) = delete;
  ~CurrentWork() { current_work = outer_; }

 private:
  CancellableWork* outer_;
};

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

void run_cancellable(const Reporter& reporter, const Progress& progress, const std::function<void()>& work) {
  reporter.progress(progress.phase, progress.done, progress.total);
  CancellableWork state = {reporter, progress, coarse_clock_ms() + poll_interval_ms};
  const CurrentWork scope(&state);
  try {
    work();
  } catch (const Error&) {
    if (!state.cancellation) throw;
  }
  if (state.cancellation) throw Error(*state.cancellation);
}

void poll_cancellation() {
  CancellableWork* work = current_work;
  if (work == nullptr) return;
  if (work->cancellation) throw Error(*work->cancellation);
  if (coarse_clock_ms() < work->next_poll_ms) return;
  const CurrentWork suspended(nullptr);  // The callback may call back into Ingot.
  try {
    work->reporter.progress(work->progress.phase, work->progress.done, work->progress.total);
  } catch (const Error& error) {
    work->cancellation = error;
    throw;
  }
  work->next_poll_ms = coarse_clock_ms() + poll_interval_ms;
}

}  // namespace ingot
