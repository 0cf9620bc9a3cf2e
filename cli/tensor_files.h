#pragma once

#include <ingot/network.h>

#include "commands.h"

#include "engine/compiled.h"

namespace ingot::cli {

/// Reads each "[NAME=]FILE" as the type that its input takes. Inputs that none names are left out.
Tensors read_inputs(const std::vector<std::string>& arguments, const std::vector<TensorInfo>& inputs);
/// Writes `folder/output_K.npy` or `.pb`, creating the folder.
void write_outputs(const std::string& folder, TensorFormat format, const std::vector<TensorInfo>& outputs,
                   const Tensors& values);

}  // namespace ingot::cli
