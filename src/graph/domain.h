#pragma once

#include "graph/function.h"

// The types that the scalar functions take and give.

namespace ingot {

/// For select, `argument` is the type of its last two.
bool is_defined_for(Function function, DataType argument);
/// Whether the result is boolean whatever the arguments are.
bool is_comparison(Function function);

}  // namespace ingot
