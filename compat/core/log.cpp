#include "compat/core/log.h"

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

nv::ErrorCode recorded_code(Code code) {
  switch (code) {
    case Code::invalid_argument:
    case Code::invalid_model:
    case Code::invalid_engine:
    case Code::io: return nv::ErrorCode::kINVALID_ARGUMENT;
    case Code::unsupported: return nv::ErrorCode::kUNSUPPORTED_STATE;
    case Code::out_of_memory: return nv::ErrorCode::kFAILED_ALLOCATION;
    case Code::device_unavailable: return nv::ErrorCode::kFAILED_INITIALIZATION;
    case Code::device_failure:
    case Code::plugin: return nv::ErrorCode::kFAILED_EXECUTION;
    case Code::internal: return nv::ErrorCode::kINTERNAL_ERROR;
    default: return nv::ErrorCode::kINVALID_STATE;
  }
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

void Log::set_recorder(nv::IErrorRecorder* recorder) noexcept {
  recorder_.reset();
  if (recorder == nullptr) return;
  recorder->incRefCount();
  const auto release = [](const Borrowed<nv::IErrorRecorder>* held) {
    if (held->get() != nullptr) held->get()->decRefCount();
    delete held;
  };
  recorder_ = {new (std::nothrow) Borrowed(recorder), release};
}

void Log::report() const noexcept {
  const Error error = current_error();
  if (nv::IErrorRecorder* to = recorder()) to->reportError(recorded_code(error.code()), error.what());
  write(nv::ILogger::Severity::kERROR, error.what());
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

std::weak_ptr<void> nvinfer1::detail::Loans::watch(const Lent& lent) {
  const std::lock_guard lock(ingot::compat::shared().mutex);
  if (!lent.life_) const_cast<Lent&>(lent).life_ = std::make_shared<char>();
  return lent.life_;
}
