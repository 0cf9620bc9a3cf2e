#pragma once

#include "plan/plan.h"

// The rules in plan.h about what views a step takes.

namespace ingot::lowering {

/// Stands for a node's result where an input's number is expected.
constexpr int result_slot = -1;

/// Whether the node is a MatMul, a Conv or an Attention that back ends take whole.
bool is_heavy(const Node& node);

/// All of a buffer, in row-major order.
View dense_view(int buffer, const Type& type);

/// The view, with no buffer yet, through which a node's step can reach an operand whose elements lie at `offset` in
/// the buffer of `owner`. There is always one for an operand that is dense and has the buffer to itself.
std::optional<View> view_for(const Node& node, int slot, Value owner, const Expr& offset);

/// Folds the batch into M for a MatMul step whose batches share their b, where the other views allow it.
void merge_batches(Step& step);

}  // namespace ingot::lowering
