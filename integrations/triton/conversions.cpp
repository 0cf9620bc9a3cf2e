#include "integrations/triton/conversions.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace ingot::triton {
namespace {

constexpr std::array<TritonType, 13> types = {{
    {DataType::boolean, 1, "TYPE_BOOL"},
    {DataType::uint8, 2, "TYPE_UINT8"},
    {DataType::uint16, 3, "TYPE_UINT16"},
    {DataType::uint32, 4, "TYPE_UINT32"},
    {DataType::uint64, 5, "TYPE_UINT64"},
    {DataType::int8, 6, "TYPE_INT8"},
    {DataType::int16, 7, "TYPE_INT16"},
    {DataType::int32, 8, "TYPE_INT32"},
    {DataType::int64, 9, "TYPE_INT64"},
    {DataType::float16, 10, "TYPE_FP16"},
    {DataType::float32, 11, "TYPE_FP32"},
    {DataType::float64, 12, "TYPE_FP64"},
    {DataType::bfloat16, 14, "TYPE_BF16"},
}};

StatusCode status_code(Code code) {
  switch (code) {
    case Code::invalid_argument:
    case Code::invalid_model:
    case Code::invalid_engine: return StatusCode::invalid_argument;
    case Code::unsupported: return StatusCode::unsupported;
    case Code::out_of_memory:
    case Code::device_unavailable:
    case Code::shutting_down: return StatusCode::unavailable;
    default: return StatusCode::internal;
  }
}

void write_log(LogLevel level, const char* message) {
  if (!TRITONSERVER_LogIsEnabled(level)) return;
  if (Status* failure = TRITONSERVER_LogMessage(level, "ingot", 0, message)) TRITONSERVER_ErrorDelete(failure);
}

}  // namespace

void check(Status* status, Code code) {
  if (status == nullptr) return;
  const std::unique_ptr<Status, void (*)(Status*)> owner(status, TRITONSERVER_ErrorDelete);
  throw Error(code, TRITONSERVER_ErrorMessage(status));
}

void log_failure(Status* status) {
  if (status == nullptr) return;
  write_log(LogLevel::error, TRITONSERVER_ErrorMessage(status));
  TRITONSERVER_ErrorDelete(status);
}

Status* current_status() {
  const Error error = current_error();
  return TRITONSERVER_ErrorNew(status_code(error.code()), error.what());
}

void log(Severity severity, const std::string& message) {
  constexpr std::array levels = {LogLevel::verbose, LogLevel::info, LogLevel::warning};
  write_log(levels.at(static_cast<size_t>(severity)), message.c_str());
}

const TritonType& triton_type(const TensorInfo& tensor) {
  const auto* found = std::ranges::find(types, tensor.type, &TritonType::type);
  if (found != types.end()) return *found;
  fail(Code::unsupported, Remedy{"give it another type with io_type"}, "{} is {}, which Triton lacks",
       quote(tensor.name), to_string(tensor.type));
}

}  // namespace ingot::triton
