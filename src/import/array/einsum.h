#pragma once

#include "import/array/array.h"

namespace ingot::frontend {

/// Contracts the operands in pairs, the cheapest first, each by one MatMul.
Array einsum(std::string_view equation, const Arrays& operands);

}  // namespace ingot::frontend
