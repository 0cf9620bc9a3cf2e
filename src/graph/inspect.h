#pragma once

#include "graph/graph.h"

// Questions that passes and fusion ask about values.

namespace ingot {

/// The producer's attributes, if it is a Reindex without guards.
const op::Reindex* as_unguarded(Value value);

/// The one value that all elements have, for a constant of one element or a movement of it.
std::optional<Scalar> uniform_value(Value value);

/// For a Reindex that only reorders axes: the order, as `Builder::transpose` takes it.
std::optional<Axes> as_transpose(Value value);
/// Whether `value` is a Reindex that keeps every element at its offset.
bool is_reshape(Value value);
/// Whether `value` is a Reindex that only repeats its input along some axes, and perhaps adds axes.
bool is_broadcast(Value value);

/// An If's branches, or a Loop's body. None for any other kind.
std::vector<const Graph*> subgraphs_of(const Op& op);

Axes inverse_order(const Axes& order);

/// Whether a window's input may be empty along an axis while its result is not, being made of padding alone.
inline bool may_read_only_padding(const Expr& input_size, const Expr& result_size) {
  return input_size.range().min == 0 && result_size.range().min > 0;
}

}  // namespace ingot
