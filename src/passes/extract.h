#pragma once

#include "graph/builder.h"

namespace ingot::passes {

/// Copies into `builder` the nodes that `value` is computed from. `known` has the copy of each value that has one
/// already, by id, and gains the new ones.
Value copy_with_sources(Builder& builder, const Graph& graph, Value value, Values& known);

/// The elements `value[source]` over `shape`, for a value that depends on no input and no size.
Tensor constant_elements(const Graph& graph, Value value, const Dims& shape, const Position& source);

}  // namespace ingot::passes
