#pragma once

#include "plan/backend.h"

namespace ingot::test {

/// A back end with more tactics: "test/NAME" for each name in this variable's list, ahead of the real ones.
constexpr const char* faults_variable = "INGOT_TEST_FAULTS";
/// The file in which "test/hang" leaves its process's number.
constexpr const char* pid_file_variable = "INGOT_TEST_PID_FILE";

Backend& faulty_backend(Device::Kind kind);

}  // namespace ingot::test
