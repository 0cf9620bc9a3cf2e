#pragma once

#include "reference/evaluate.h"

// One function for each kind of node.

namespace ingot::reference {

/// A node's operands, and the type of its first result at these sizes.
struct Invocation {
  std::span<const Tensor> inputs;
  const Sizes& sizes;
  DataType element;
  Shape shape;

  /// Uninitialised.
  Tensor new_result() const;
};

Tensor compute(const op::Iota& iota, const Invocation& call);
Tensor compute(const op::Map& map, const Invocation& call);
Tensor compute(const op::Reinterpret& reinterpret, const Invocation& call);
Tensor compute(const op::Quantize& quantize, const Invocation& call);
Tensor compute(const op::Dequantize& dequantize, const Invocation& call);

Tensor compute(const op::Reindex& reindex, const Invocation& call);
Tensor compute(const op::Concat& concat, const Invocation& call);
Tensor compute(const op::Gather& gather, const Invocation& call);
Tensor compute(const op::Scatter& scatter, const Invocation& call);

Tensor compute(const op::Reduce& reduce, const Invocation& call);
Tensor compute(const op::Softmax& softmax, const Invocation& call);
Tensor compute(const op::Normalize& normalize, const Invocation& call);
Tensor compute(const op::Scan& scan, const Invocation& call);
std::vector<Tensor> compute(const op::TopK& top_k, const Invocation& call);
Tensor compute(const op::NonMaxSuppression& non_max_suppression, const Invocation& call);

Tensor compute(const op::MatMul& matmul, const Invocation& call);
Tensor compute(const op::Conv& conv, const Invocation& call);
Tensor compute(const op::Attention& attention, const Invocation& call);
Tensor compute(const op::Recurrent& recurrent, const Invocation& call);

Tensor compute(const op::Unpack& unpack, const Invocation& call);
Tensor compute(const op::Linear& linear, const Invocation& call);
std::vector<Tensor> compute(const op::CachedAttention& attention, const Invocation& call);

/// Calls `visit(position, offset)` for each element of `shape`, in row-major order.
void for_each_position(const Shape& shape, const std::function<void(const Shape&, int64_t)>& visit);

}  // namespace ingot::reference
