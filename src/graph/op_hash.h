#pragma once

#include "graph/ops.h"

namespace ingot {

/// Equal for equal ops. It may depend on addresses, so it serves for lookup only.
uint64_t hash_of(const Op& op);
uint64_t hash_of(uint64_t seed, std::span<const Expr> exprs);

}  // namespace ingot
