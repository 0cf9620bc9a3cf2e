#pragma once

#include "plan/plan.h"

namespace ingot {

/// What sort of work it is: "matmul", "conv", "kernel", "row kernel", "if" and so on.
std::string_view kind_of(const Step& step);
/// One line for logs and profiles: "conv 1x56x56x64, 64x3x3x64 -> 1x56x56x64 +bias +relu".
std::string describe(const Step& step);

/// The buffers and the steps in full, for dumps and tests. Origins are comments that name the ONNX nodes.
std::string to_string(const Program& program, bool with_origins = false);

}  // namespace ingot
