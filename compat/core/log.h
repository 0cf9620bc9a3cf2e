#pragma once

#include <NvInferRuntimeBase.h>
#include <ingot/options.h>

#include "base/error.h"

namespace nvinfer1::detail {

struct Loans {
  /// Expires when the object is destroyed.
  static std::weak_ptr<void> watch(const Lent& lent);
};

}  // namespace nvinfer1::detail

namespace ingot::compat {

namespace nv = nvinfer1;

/// A pointer to an object of the program's, which becomes null when that is destroyed.
template <typename T>
class Borrowed {
 public:
  Borrowed(T* object = nullptr) : object_(object) {
    if (object != nullptr) life_ = nv::detail::Loans::watch(*object);
  }

  T* get() const { return life_.expired() ? nullptr : object_; }

 private:
  T* object_;
  std::weak_ptr<void> life_;
};

/// The program's logger and error recorder, for as long as they live.
class Log {
 public:
  Log() = default;
  /// Also makes it the latest.
  explicit Log(nv::ILogger& logger);
  /// For calls that belong to no object.
  static Log latest();

  nv::ILogger* logger() const { return logger_.get(); }
  nv::IErrorRecorder* recorder() const { return recorder_ ? recorder_->get() : nullptr; }
  void set_recorder(nv::IErrorRecorder* recorder) noexcept;

  void write(nv::ILogger::Severity severity, const char* message) const noexcept;
  void warn(const std::string& message) const noexcept { write(nv::ILogger::Severity::kWARNING, message.c_str()); }
  /// The exception being handled.
  void report() const noexcept;
  Logger as_logger() const;

  /// The result of `work`; if that throws, the error is reported and the result is `failure`.
  template <typename Result, typename Work>
  Result attempt(Result failure, const Work& work) const noexcept {
    try {
      return work();
    } catch (const std::exception&) {
      report();
      return failure;
    }
  }

  /// The pointer that `work` returns, or null.
  template <typename Work>
  auto create(const Work& work) const noexcept {
    return attempt<decltype(work())>(nullptr, work);
  }

  /// Whether `work` returned.
  template <typename Work>
  bool succeeds(const Work& work) const noexcept {
    return attempt(false, [&] { return work(), true; });
  }

 private:
  Borrowed<nv::ILogger> logger_;
  std::shared_ptr<const Borrowed<nv::IErrorRecorder>> recorder_;  // Holds one of the recorder's references.
};

/// Throws `invalid_argument`.
[[noreturn]] void refuse(const std::string& cause, const std::string& remedy);
/// In double quotes. The name may be null.
std::string quoted(const char* name);
inline std::string or_empty(const char* text) {
  return text == nullptr ? "" : text;
}

}  // namespace ingot::compat
