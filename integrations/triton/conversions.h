#pragma once

#include <ingot/ingot.h>

#include "base/error.h"
#include "integrations/triton/triton_api.h"

// Errors, logs and element types, between Triton and Ingot.

namespace ingot::triton {

/// Throws Triton's error as Ingot's.
void check(Status* status, Code code = Code::internal);
/// Logs Triton's error, where nobody is left to be told.
void log_failure(Status* status);
/// The exception being handled.
Status* current_status();

void log(Severity severity, const std::string& message);

struct TritonType {
  DataType type;
  int number;
  const char* name;  ///< In a model's configuration.
};

/// Throws for a type that Triton lacks.
const TritonType& triton_type(const TensorInfo& tensor);

}  // namespace ingot::triton
