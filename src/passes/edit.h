#pragma once

#include <ingot/device.h>

#include "graph/rewrite.h"

// Ways to change a graph that several passes share.

namespace ingot::passes {

/// The 8-bit kernels of a GPU load this many channels at a time.
constexpr int64_t int8_channel_multiple = 16;

/// Rebuilds `graph`. The rule sees each node with one output, and gives its replacement, or no value to keep it.
Graph replace_values(const Graph& graph, const std::function<Value(Rewriter&, Value)>& rule);

/// Attributes new nodes to `absorbed` as well.
void add_origin(Builder& builder, Value absorbed);

/// `x * factor`, or `x` if that is 1.
Value scale_by(Builder& builder, Value x, double factor);
/// `x` followed by zeros along `axis`, up to `size`.
Value pad_with_zeros(Builder& builder, Value x, int axis, int64_t size);

/// The attributes and operands of a Conv or a MatMul, to be edited and rebuilt.
struct Contraction {
  std::variant<op::MatMul, op::Conv> how;
  Value x;
  Value weights;
  Value bias;      ///< If any.
  Value residual;  ///< Set only if the epilogue has one.
  Value scales;    ///< Set only if the layer is quantised, as is `quant_params`.
  Value quant_params;

  static std::optional<Contraction> of(Value value);
  /// A node of the old graph, with its operands mapped into the new one.
  static std::optional<Contraction> of(Rewriter& rewriter, Value old);

  const op::Conv* conv() const { return std::get_if<op::Conv>(&how); }
  Epilogue& epilogue();
  const Activation& activation() const;
  /// Whether it is a Conv of several groups, of which each reads one channel.
  bool is_depthwise() const { return conv() && conv()->groups > 1 && weights.shape().back() == 1; }
  /// Whether the weights are stored as float32, so that scaling them rounds nothing twice.
  bool has_stored_floats() const;
  /// Whether the epilogue is at most a bias.
  bool is_linear() const;
  /// The output-channel axis of the weights.
  int channel_axis() const { return conv() ? 0 : weights.rank() - 1; }
  /// The K axis of the weights; for a Conv, that of the input channels.
  int k_axis() const { return weights.rank() - (conv() ? 1 : 2); }

  Value build(Builder& builder) const;
};

}  // namespace ingot::passes
