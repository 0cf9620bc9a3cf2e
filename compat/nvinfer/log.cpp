#include "compat/nvinfer/log.h"

#include <mutex>

namespace ingot::compat {
namespace {

/// Never destroyed, since objects may be used and deleted while the process exits.
struct Shared {
  std::mutex mutex;
  Log latest;
};

Shared& shared() {
  static auto* const state = new Shared;
  return *state;
}

}  // namespace

Log::Log(nv::ILogger& logger) : logger_(&logger) {
  const std::lock_guard lock(shared().mutex);
  shared().latest = *this;
}

Log Log::latest() {
  const std::lock_guard lock(shared().mutex);
  return shared().latest;
}

void Log::write(nv::ILogger::Severity severity, const char* message) const noexcept {
  if (nv::ILogger* logger = logger_.get()) logger->log(severity, message);
}

Logger Log::as_logger() const {
  return [log = *this](Severity severity, const std::string& message) {
    using enum nv::ILogger::Severity;
    log.write(severity == Severity::warning ? kWARNING
              : severity == Severity::info  ? kINFO
                                            : kVERBOSE,
              message.c_str());
  };
}

void refuse(const std::string& cause, const std::string& remedy) {
  throw Error(Error::Code::invalid_argument, cause, {}, remedy);
}

std::string quoted(const char* name) {
  return name == nullptr ? "(null)" : '"' + std::string(name) + '"';
}

}  // namespace ingot::compat

std::weak_ptr<void> nvinfer1::detail::Loans::watch(Lent& lent) {
  const std::lock_guard lock(ingot::compat::shared().mutex);
  if (!lent.life_) lent.life_ = std::make_shared<char>();
  return lent.life_;
}
