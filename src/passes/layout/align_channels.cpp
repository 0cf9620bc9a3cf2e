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

/// Whether a Conv does less work on blocks of stride-by-stride pixels than on its padded channels.
bool gains_from_blocks(const op::Conv& conv, const Shape& weights, int64_t multiple) {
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
void convolve_blocks(Builder& builder, Contraction& product, const Dims& result) {
  auto& conv = std::get<op::Conv>(product.how);
  const Dims no_margins(conv.strides.size(), 0);
  Dims taps;
  Dims blocks;
  for (size_t k = 0; k < conv.strides.size(); ++k) {
    taps.push_back(ceil_div(product.weights.shape()[k + 1], conv.strides[k]));
    blocks.push_back(result[k + 1] + taps[k] - 1);
  }
  product.x = space_to_depth(builder, product.x, conv.strides, conv.pads_begin, blocks);
  product.weights = space_to_depth(builder, product.weights, conv.strides, no_margins, taps);
  std::ranges::fill(conv.strides, 1);
  conv.pads_begin = conv.pads_end = no_margins;
}

class ChannelAligner {
 public:
  explicit ChannelAligner(const Graph& graph) : constants_(constant_values(graph)), widened_(graph.value_count()) {}

  Value rewrite(Rewriter& rewriter, Value old) {
    std::optional<Contraction> product = Contraction::of(rewriter, old);
    if (!product || !(product->scales || is_half(old.element())) || !constants_.contains(old.input(1))) return {};
    if (product->conv() ? product->conv()->groups != 1 : product->weights.rank() != 2) return {};
    Builder& builder = rewriter.builder();
    const int64_t multiple = product->scales ? int8_channel_multiple : channel_multiple;
    if (product->conv() && gains_from_blocks(*product->conv(), *static_shape(product->weights.shape()), multiple)) {
      convolve_blocks(builder, *product, old.shape());
    } else if (const Value wide = widened(old.input(0), multiple)) {
      product->x = wide;  // Its extra channels are finite, and meet weights of 0.
    }

    const int last = old.rank() - 1;
    const int depth_axis = product->depth_axis();
    const int64_t depth = round_up(product->weights.shape()[depth_axis].offset(), multiple);
    const int64_t width = round_up(old.shape().back().offset(), multiple);
    product->x = pad_with_zeros(builder, product->x, last, depth);
    product->weights = pad_with_zeros(builder, product->weights, depth_axis, depth);
    product->weights = pad_with_zeros(builder, product->weights, product->channel_axis(), width);
    if (product->bias) product->bias = pad_with_zeros(builder, product->bias, 0, width);
    if (product->scales) product->scales = pad_with_zeros(builder, product->scales, 0, width);
    if (product->residual) {
      const Value wide = widened(old.node().inputs.back(), multiple);
      product->residual = wide ? wide : pad_with_zeros(builder, product->residual, last, width);
    }
    widened_[old.id()] = product->build(builder);
    return builder.slice(widened_[old.id()], last, 0, old.shape().back());
  }

 private:
  Value widened(Value old, int64_t multiple) const {
    const Value wide = widened_[old.id()];
    return wide && wide.shape().back() == round_up(old.shape().back().offset(), multiple) ? wide : Value();
  }

  ValueSet constants_;
  Values widened_;  // Each product with its extra channels.
};

}  // namespace

Graph align_channels(const Graph& graph) {
  ChannelAligner aligner(graph);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return aligner.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
