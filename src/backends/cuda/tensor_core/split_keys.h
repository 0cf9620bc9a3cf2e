#pragma once

#include "backends/cuda/tensor_core/template_call.h"

// What the two kinds of attention that use kernels/decoding/split_keys.cuh share.

namespace ingot::cuda {

/// Whether tensor cores take heads of that type and size.
bool suits_key_stages(DataType type, int64_t size, const Target& target);

/// Appends a kernel that uses `KeyStages`. If it `decodes`, its warps share 16 queries, and otherwise each has 16.
void add_with_key_stages(TemplateCall call, const std::string& entry, const std::string& header, const Expr& blocks,
                         int64_t size, bool decodes, const Target& target, Recipe& recipe);

/// Enough splits of the keys for `wanted` tasks, given so many without them.
Expr key_splits(int64_t wanted, const Expr& tasks, const Expr& keys);
/// The same for a kernel with `KeyStages`.
Expr staged_key_splits(const Expr& tasks, const Expr& keys, const Target& target);
/// Appends the kernel that merges the splits of `queries` queries, which may be none.
void add_merge(const TemplateCall& call, const Expr& queries, const Expr& splits, int64_t size, Recipe& recipe);

}  // namespace ingot::cuda
