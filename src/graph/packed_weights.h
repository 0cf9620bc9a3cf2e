#pragma once

#include "graph/builder.h"

namespace ingot {

/// A quantised matrix [N, K], in blocks along K. As for `op::Unpack`, but with rows of any length.
struct PackedWeights {
  op::Unpack packing;
  Tensor codes;
  Tensor scales;
  Tensor zero_points;  ///< Or a codebook.
};

/// Whether kernels take blocks of that many elements.
bool is_packable_block(int64_t block);

/// The two operands of a MatMul of `x` [..., K] by those weights, with K padded as the kernels need it.
Values packed_operands(Builder& builder, Value x, const PackedWeights& weights);

/// The Unpack whose transpose `matrix` is, but for casts. No value if there is none.
Value unpack_behind(Value matrix);

/// Whether the third operand of an Unpack is a codebook.
bool has_codebook(Value unpack);
/// Whether the rows of two Unpacks could be those of one.
bool are_packed_alike(Value a, Value b);

}  // namespace ingot
