#pragma once

// The library is not linked to ONNX Runtime, which hands over its functions when it loads it.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include "base/error.h"

namespace ingot::ort {

/// That of ONNX Runtime 1.23. Nothing later is called without a check, so one build serves every version since.
constexpr uint32_t api_version = 23;

/// Such as "1.23.2".
const std::string& running_version();

inline void check(const Ort::Status& status) {
  if (!status.IsOK()) fail(Code::unsupported, "{}", status.GetErrorMessage());
}

/// Runs the body of a function that ONNX Runtime calls.
template <typename Work>
OrtStatus* reporting(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const Error& error) {
    const bool is_callers = error.code() == Code::invalid_argument;
    return Ort::GetApi().CreateStatus(is_callers ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

}  // namespace ingot::ort
