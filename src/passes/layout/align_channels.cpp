#include <algorithm>

#include "base/data_type.h"
#include "base/shape.h"
#include "passes/analysis.h"
#include "passes/edit.h"
#include "passes/passes.h"

namespace ingot::passes {
namespace {

/// Tensor-core kernels load 16 bytes at a time.
constexpr int64_t channel_multiple = 8;

/// Whether space-to-depth by the strides leaves a Conv less work than padding its channels does.
bool prefers_space_to_depth(const op::Conv& conv, const Shape& weights, int64_t multiple) {
  const int64_t channels = weights.back();
  if (conv.transposed || channels >= multiple) return false;
  int64_t taps = 1;
  int64_t block_taps = 1;
  int64_t block_channels = channels;
  for (size_t k = 0; k < conv.strides.size(); ++k) {
    if (conv.dilations[k] != 1 || conv.strides[k] > weights[k + 1]) return false;
    taps *= weights[k + 1];
    block_taps *= ceil_div(weights[k + 1], conv.strides[k]);
    block_channels *= conv.strides[k];
  }
  return block_taps * round_up(block_channels, multiple) < taps * round_up(channels, multiple);
}

/// Moves each block of `strides` pixels of `x` into the channels. The blocks start `margins` before the first pixel,
/// there are `counts` of them, and what lies outside `x` is 0.
Value space_to_depth(Builder& builder, Value x, const Shape& strides, const Dims& margins, const Dims& counts) {
  const int axes = static_cast<int>(strides.size());
  Dims shape = {x.shape()[0]};
  shape.insert(shape.end(), counts.begin(), counts.end());
  shape.insert(shape.end(), strides.begin(), strides.end());
  shape.push_back(x.shape().back());
  const Position here = identity_position(shape);
  op::Reindex how = {{here[0]}, {}, Scalar(0).as(x.element())};
  for (int k = 0; k < axes; ++k) {
    const Expr pixel = here[1 + k] * strides[k] + here[1 + axes + k] - margins[k];
    how.source.push_back(pixel);
    how.guards.push_back(pixel);
    how.guards.push_back(x.shape()[1 + k] - 1 - pixel);
  }
  how.source.push_back(here.back());
  Dims merged(shape.begin(), shape.begin() + 1 + axes);
  merged.push_back(product(std::span(shape).subspan(1 + axes)));
  return builder.reshape(builder.reindex(x, shape, how), merged);
}

/// Makes a strided Conv one of stride 1 over blocks of pixels.
void convolve_blocks(Builder& builder, Contraction& layer, const Dims& result) {
  auto& conv = std::get<op::Conv>(layer.how);
  const Dims no_margins(conv.strides.size(), 0);
  Dims taps;
  Dims blocks;
  for (size_t k = 0; k < conv.strides.size(); ++k) {
    taps.push_back(ceil_div(layer.weights.shape()[k + 1], conv.strides[k]));
    blocks.push_back(result[k + 1] + taps[k] - 1);
  }
  layer.x = space_to_depth(builder, layer.x, conv.strides, conv.pads_begin, blocks);
  layer.weights = space_to_depth(builder, layer.weights, conv.strides, no_margins, taps);
  std::ranges::fill(conv.strides, 1);
  conv.pads_begin = conv.pads_end = no_margins;
}

/// Joins neighbouring narrow groups into ones that fill a tensor core's tile, with block-diagonal weights.
Value merge_groups(Builder& builder, Contraction layer) {
  constexpr int64_t wanted_channels = 32;
  auto& conv = std::get<op::Conv>(layer.how);
  const Shape weights = *static_shape(layer.weights.shape());
  const int64_t channels = weights.back();
  int64_t merged = 1;
  while (2 * merged * channels <= wanted_channels && conv.groups % (2 * merged) == 0) merged *= 2;
  if (merged == 1 || channels < 2 || weights[0] == 0) return {};

  Dims shape = layer.weights.shape();
  shape.back() = channels * merged;
  Position source = identity_position(shape);
  source.back() = source.back() - mod(floor_div(source[0], weights[0] / conv.groups), merged) * channels;
  layer.weights =
      builder.reindex(layer.weights, shape,
                      {source, {source.back(), channels - 1 - source.back()}, Scalar(0).as(layer.weights.element())});
  conv.groups /= merged;
  return layer.build(builder);
}

class ChannelAligner {
 public:
  ChannelAligner(const Graph& graph, bool uses_tf32)
      : constants_(constant_values(graph)), padded_(graph.value_count()), uses_tf32_(uses_tf32) {}

  Value rewrite(Rewriter& rewriter, Value old) {
    std::optional<Contraction> layer = Contraction::of(rewriter, old);
    const bool suits_tensor_cores = is_half(old.element()) || (uses_tf32_ && old.element() == DataType::float32);
    if (!layer || !(layer->scales || suits_tensor_cores) || !constants_.contains(old.input(1))) return {};
    if (!layer->conv() && layer->weights.rank() != 2) return {};
    Builder& builder = rewriter.builder();
    if (layer->conv() && layer->conv()->groups != 1) return merge_groups(builder, *layer);
    const int64_t multiple = layer->scales ? int8_channel_multiple : channel_multiple;
    if (layer->conv() && prefers_space_to_depth(*layer->conv(), *static_shape(layer->weights.shape()), multiple)) {
      convolve_blocks(builder, *layer, old.shape());
    } else if (const Value padded = padded_result(old.input(0), multiple)) {
      layer->x = padded;  // Its padding channels are finite, and their weights are 0.
    }

    const int last = old.rank() - 1;
    const int k_axis = layer->k_axis();
    const int64_t padded_k = round_up(layer->weights.shape()[k_axis].offset(), multiple);
    const int64_t padded_n = round_up(old.shape().back().offset(), multiple);
    layer->x = pad_with_zeros(builder, layer->x, last, padded_k);
    layer->weights = pad_with_zeros(builder, layer->weights, k_axis, padded_k);
    layer->weights = pad_with_zeros(builder, layer->weights, layer->channel_axis(), padded_n);
    if (layer->bias) layer->bias = pad_with_zeros(builder, layer->bias, 0, padded_n);
    if (layer->scales) layer->scales = pad_with_zeros(builder, layer->scales, 0, padded_n);
    if (layer->residual) {
      const Value padded = padded_result(old.node().inputs.back(), multiple);
      layer->residual = padded ? padded : pad_with_zeros(builder, layer->residual, last, padded_n);
    }
    padded_[old.id()] = layer->build(builder);
    return builder.slice(padded_[old.id()], last, 0, old.shape().back());
  }

 private:
  Value padded_result(Value old, int64_t multiple) const {
    const Value padded = padded_[old.id()];
    return padded && padded.shape().back() == round_up(old.shape().back().offset(), multiple) ? padded : Value();
  }

  ValueSet constants_;
  Values padded_;  // Each layer's result, with its padding channels.
  bool uses_tf32_;
};

Graph aligned(const Graph& graph, bool uses_tf32) {
  ChannelAligner aligner(graph, uses_tf32);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return aligner.rewrite(rewriter, old); });
}

}  // namespace

Graph align_channels(const Graph& graph) {
  return aligned(graph, false);
}

Graph align_channels_for_tf32(const Graph& graph) {
  return aligned(graph, true);
}

}  // namespace ingot::passes
