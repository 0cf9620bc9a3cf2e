#pragma once

#include "graph/builder.h"

namespace ingot::test {

/// Layers with random weights, spelled as an exported model has them: channels first, and nothing fused.
class Layers {
 public:
  Builder& builder() { return builder_; }
  Graph finish(const Values& outputs);

  /// Uniform in [-scale, scale), plus `shift`.
  Value weights(const Shape& shape, double scale = 1, double shift = 0);
  /// `y` is broadcast to `x`.
  Value apply(Function function, Value x, Value y);
  Value apply(Function function, Value x, double y);
  Value add(Value x, Value y) { return apply(Function::add, x, y); }
  Value mean(Value x, const Axes& axes);
  Value rearrange(Value x, const Dims& split, const Axes& order, const Dims& joined);
  Value roll(Value x, int axis, int64_t shift);
  Value embedding(Value ids, int64_t vocabulary, int64_t width);

  Value conv(Value x, int64_t channels, int64_t window, int64_t stride, int64_t pad);
  /// A padded convolution and a batch normalisation.
  Value conv_norm(Value x, int64_t channels, int64_t window, int64_t stride = 1);
  Value max_pool(Value x);
  Value upsample(Value x);

  Value linear(Value x, int64_t width);
  Value layer_norm(Value x);
  Value feed_forward(Value x);
  /// Takes and gives [B, S, H * D]. Each bias is broadcast to the scores.
  Value attend(Value q, Value k, Value v, int64_t heads, const Values& biases);
  /// With one projection for queries, keys and values, and one for the result.
  Value self_attention(Value x, int64_t heads, const Values& biases = {});

 private:
  /// What follows is attributed to a new layer, "0" for the first.
  void start_layer();

  Builder builder_;
  uint64_t seed_ = 0;
  int layer_count_ = 0;
};

}  // namespace ingot::test
