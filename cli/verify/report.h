#pragma once

#include <ingot/engine.h>

#include "cli/commands.h"
#include "verify/verify.h"

namespace ingot::cli {

/// `has_data`: whether the outputs were compared with files, and not with the oracle.
void print_verification(const verification::Report& report, const Engine& engine, const Arguments& args, bool has_data);

/// Where the inputs of a reduced model go: "small_inputs" for "small.onnx".
std::string inputs_folder_of(const std::string& reduced_model);

}  // namespace ingot::cli
