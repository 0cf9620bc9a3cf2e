#pragma once

#include "backends/cuda/tensor_core/template_call.h"

// What the two kinds of attention that use kernels/decoding/split_keys.cuh share.

namespace ingot::cuda {

constexpr int key_threads = 128;

/// Whether tensor cores take heads of that type and size.
bool suits_key_stages(DataType type, int64_t size, const Target& target);
/// Two stages of 64 keys and values, `rows` queries, and a new key and value.
int64_t key_stages_bytes(int64_t size, int rows);

/// Enough splits of the keys for `wanted` tasks, given so many without them.
Expr key_splits(int64_t wanted, const Expr& tasks, const Expr& keys);
/// Appends the kernel that merges the splits of `queries` queries, which may be none.
void add_merge(const TemplateCall& call, const Expr& queries, const Expr& splits, int64_t size, Recipe& recipe);

}  // namespace ingot::cuda
