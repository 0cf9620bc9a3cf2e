#pragma once

#include <ingot/network.h>

#include "cli/commands.h"
#include "engine/compiled.h"

namespace ingot::cli {

TensorFormat parse_format(const std::string& text);
/// Reads each "[NAME=]FILE" and converts it to its input's type. Inputs without a file are left out.
Tensors read_inputs(const std::vector<std::string>& arguments, const std::vector<TensorInfo>& inputs);
/// Writes `folder/output_K.npy` or `.pb`, creating the folder.
void write_outputs(const std::string& folder, TensorFormat format, const std::vector<TensorInfo>& outputs,
                   const Tensors& values);

}  // namespace ingot::cli
