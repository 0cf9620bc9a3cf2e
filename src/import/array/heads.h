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

}  // namespace ingot::frontend
