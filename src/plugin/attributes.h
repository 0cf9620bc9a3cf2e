#pragma once

#include <ingot/plugin_abi.h>

#include "graph/ops.h"
#include "network/model.h"

// A plugin's attributes in their three forms: ONNX's, the IR's and the C interface's.

namespace ingot {

/// Throws for a graph or a list of strings, which the C interface lacks.
op::Plugin::Attribute to_plugin_attribute(const std::string& name, const onnx::Attribute& value);
onnx::Attribute to_onnx(const op::Plugin::Attribute& attribute);

/// Nothing if the value is not of the attribute's kind.
std::optional<op::Plugin::Attribute> copy_attribute(const IngotAttribute& attribute);
/// Both point into their argument.
IngotAttribute lend(const op::Plugin::Attribute& attribute);
IngotTensor lend(const Tensor& tensor);

/// The type with this number, if a plugin may have tensors of it.
std::optional<DataType> plugin_data_type(int32_t number);

}  // namespace ingot
