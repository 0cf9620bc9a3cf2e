#pragma once

#include "graph/builder.h"

namespace ingot::passes {

/// Attributes new nodes to every node on a way from `argument` to `result`, in order: the pattern that they replace.
void attribute_to_pattern(Builder& builder, Value argument, Value result);

}  // namespace ingot::passes
