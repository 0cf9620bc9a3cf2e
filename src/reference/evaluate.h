#pragma once

#include <span>

#include "expr/sizes.h"
#include "graph/graph.h"

// The oracle: a slow, simple evaluator that accumulates in double. It also folds constants.

namespace ingot::reference {

/// One scalar function, on arguments of type `argument` (for select, its last two).
Scalar apply(Function function, std::span<const Scalar> arguments, DataType argument, DataType result);

/// One node. Sizes that it defines are added to `sizes`.
std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs, Sizes& sizes);

/// A whole graph. The inputs bind the sizes, and the checks are tested.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace ingot::reference
