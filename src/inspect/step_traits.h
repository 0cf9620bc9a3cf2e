#pragma once

#include "inspect/description.h"

// Words for what a step computes with, and how its operands lie.

namespace ingot {

/// The type of a product's operands, or the narrowest that another step stores or loads: "fp16", "tf32", "int8".
std::string precision_of(const Step& step, const Plan& plan);

/// "NHWC", or "row-major by column-major".
std::string layout_of(const Step& step);
std::string layout_of(const View& view);

/// The inverse of `frontend::node_label`.
NodeName parse_node_label(std::string_view label);

}  // namespace ingot
