#pragma once

#include "graph/builder.h"

namespace ingot::passes {

/// Sets the builder's origin to the pattern that is being replaced: every node on a path from `argument` to `result`.
void attribute_to_pattern(Builder& builder, Value argument, Value result);

}  // namespace ingot::passes
