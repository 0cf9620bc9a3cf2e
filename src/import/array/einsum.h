#pragma once

#include "import/array/array.h"

namespace ingot::frontend {

/// Contracts the operands from left to right, each pair by one MatMul.
Array einsum(std::string_view equation, const Arrays& operands);

}  // namespace ingot::frontend
