#pragma once

#include "inspect/description.h"

// Describes a step's precision and the layout of its operands.

namespace ingot {

/// The operand type of a MatMul, Conv or Attention; for any other step, the narrowest type that it loads or stores:
/// "fp16", "tf32", "int8".
std::string precision_of(const Step& step, const Plan& plan);

/// "NHWC", or "row-major by column-major".
std::string layout_of(const Step& step);
std::string layout_of(const View& view);

/// The inverse of `frontend::node_label`.
NodeName parse_node_label(std::string_view label);

}  // namespace ingot
