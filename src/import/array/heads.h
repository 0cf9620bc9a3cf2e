#pragma once

#include "import/array/array.h"

// What ONNX's and ONNX Runtime's attention operators share.

namespace ingot::frontend {

/// [B, S, H * D] as [B, H, S, D].
Array split_heads(const Array& x, const Expr& heads);
Array join_heads(const Array& x);
/// Repeats each head of [B, G, ...] until there are `heads`.
Array repeat_heads(const Array& x, const Expr& heads);

/// RoPE on the first `2 * half` elements of each head of [B, H, S, D]. The tables broadcast to [B, S, half].
Array rotate_heads(const Array& x, const Array& cos, const Array& sin, const Expr& half, bool interleaved);
/// The same, at `positions` [B, S] or [S], from tables [positions, half].
Array rotate_at(const Array& x, const Array& positions, const Array& cos, const Array& sin, bool interleaved);

/// Whether an `op::CachedAttention` takes queries and keys of such types and shapes.
bool suits_cached_attention(const Array& q, const Array& k, const Array& v);

/// The result as [B, H, S, D], and the two caches. The operands are those of an `op::CachedAttention`.
Arrays cached_attention(const Arrays& operands, const op::CachedAttention& how);

}  // namespace ingot::frontend
