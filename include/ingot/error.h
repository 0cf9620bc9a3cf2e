#pragma once

#include <ingot/export.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace ingot {

/// The only exception that Ingot throws. `what()` joins the place, the cause and the remedy.
class INGOT_API Error : public std::runtime_error {
 public:
  enum class Code {
    invalid_argument,    ///< An option, a tensor or a call that does not fit.
    invalid_model,       ///< The model breaks ONNX's rules, or is no model at all.
    unsupported,         ///< A valid model that Ingot cannot compile.
    invalid_engine,      ///< A damaged engine, or one whose plan does not fit where rebuilding is forbidden.
    io,                  ///< A file could not be read or written.
    out_of_memory,       ///< On the host or on the device.
    device_unavailable,  ///< The device, its driver or a library is missing.
    device_failure,      ///< The device or one of its libraries failed.
    busy,                ///< Another thread is inside this context.
    cancelled,           ///< The progress callback returned false, or a callback threw.
    shutting_down,       ///< The process is exiting.
    internal,            ///< A bug in Ingot.
    plugin,              ///< A plugin failed, is absent, or is no plugin.
  };

  Error(Code code, std::string cause, std::string place = {}, std::string remedy = {});

  Code code() const noexcept { return code_; }
  /// The ONNX node, tensor or file concerned; may be empty.
  const std::string& place() const noexcept;
  const std::string& cause() const noexcept;
  /// What to do about it; may be empty.
  const std::string& remedy() const noexcept;

 private:
  struct Parts;
  Code code_;
  std::shared_ptr<const Parts> parts_;  // Shared, so that copying an error cannot throw.
};

}  // namespace ingot
