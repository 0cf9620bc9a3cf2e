#pragma once

#include "network/model.h"

namespace ingot::onnx {

/// Throws `invalid_argument` unless the node has a name, counts and attributes that its standard operator allows in
/// that operator set. The importer is more lenient, and would pass over a misspelt attribute.
void check_against_schema(const Node& node, int64_t opset);

/// The attribute's type, as ONNX numbers it.
int type_number(const Attribute& attribute);

}  // namespace ingot::onnx
