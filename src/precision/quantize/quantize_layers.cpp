#include <algorithm>

#include "base/data_type.h"
#include "precision/passes.h"
#include "precision/quantize/weights.h"

namespace ingot::passes {
namespace {

Value rounded_to(Builder& builder, Value x, const Grid& grid) {
  return builder.cast(dequantize(builder, quantize(builder, x, grid), grid), x.element());
}

/// A product on its way to 8 bits.
struct Layer {
  Contraction product;
  const LayerGrids& quant_params;
  QuantizedWeights weights;
  std::vector<float> input_means;  ///< Of each channel, once amplified. Zeros, where they are not known.

  /// The float32 bias. It makes up for what rounding the weights does to the mean input, and for an `offset` of all
  /// the input's elements.
  Value bias(Builder& builder, float offset) const {
    const Value given = product.bias ? builder.cast(product.bias, DataType::float32)
                                     : builder.full({DataType::float32, {weights.scales.element_count()}}, 0);
    std::vector<float> offset_means = input_means;
    for (float& mean : offset_means) mean += offset;
    if (offset == 0 && std::ranges::all_of(input_means, [](float mean) { return mean == 0; })) return given;
    const Tensor lost = lost_to_rounding(product, weights, input_means, offset_means);
    return builder.map(Function::add, {given, builder.constant(lost)});
  }

  Value on_bytes(Builder& builder) {
    product.epilogue().result = product.x.element();
    product.x = quantize(builder, product.x, quant_params.input);
    const Value bytes = builder.constant(weights.bytes);
    product.scales = scale_by(builder, builder.constant(weights.scales), quant_params.input.scale);
    product.bias = bias(builder, quant_params.input.zero * quant_params.input.scale);
    product.weights = bytes;
    product.quant_params = quant_params_input(builder);
    if (quant_params.residual) product.residual = rounded_to(builder, product.residual, *quant_params.residual);
    return product.build(builder);
  }

  Value rounding_when(Builder& builder, Value is_on) {
    const auto switch_to = [&](Value& exact, Value rounded) {
      exact = builder.map(Function::select, {is_on, builder.cast(rounded, exact.element()), exact});
    };
    const Dims& shape = product.weights.shape();
    const Value scales =
        builder.reindex(builder.constant(weights.scales), shape, {{identity_position(shape)[product.channel_axis()]}});
    const Value zero = builder.full({weights.bytes.type(), {}}, 0);
    if (!product.bias) product.bias = builder.full({product.x.element(), {weights.scales.element_count()}}, 0);
    switch_to(product.bias, bias(builder, 0));
    switch_to(product.weights, builder.dequantize(builder.constant(weights.bytes), scales, zero));
    switch_to(product.x, rounded_to(builder, product.x, quant_params.input));
    if (quant_params.residual)
      switch_to(product.residual, rounded_to(builder, product.residual, *quant_params.residual));
    return product.build(builder);
  }
};

/// Whether most of a convolution's taps read padding, and not the input's mean.
bool reads_mostly_padding(const Contraction& product) {
  const op::Conv* conv = product.conv();
  for (size_t axis = 0; conv != nullptr && axis < conv->pads_begin.size(); ++axis) {
    if (proves_non_negative(conv->pads_begin[axis] + conv->pads_end[axis] - product.x.shape()[axis + 1])) return true;
  }
  return false;
}

std::vector<float> amplified_means(const Contraction& product, const ChannelStatistics* channels, const Gains& gains) {
  const int64_t groups = product.conv() ? product.conv()->groups : 1;
  std::vector<float> means(groups * product.weights.shape()[product.depth_axis()].offset());
  if (channels == nullptr || channels->means.size() != means.size() || reads_mostly_padding(product)) return means;
  means = channels->means;
  for (size_t channel = 0; channel < gains.size(); ++channel) means[channel] *= gains[channel];
  return means;
}

class LayerQuantizer {
 public:
  LayerQuantizer(const Graph& graph, const Options& options, PrecisionLog& log)
      : simulates_(options.layers.simulates),
        log_(log),
        layers_(choose_grids(graph, options, log)),
        gains_(choose_gains(graph, layers_)) {}

  Value rewrite(Rewriter& rewriter, Value old) {
    const bool is_amplified = gains_.contains(old.id());
    if (!is_amplified && !layers_.contains(old.id())) return {};
    Builder& builder = rewriter.builder();
    Contraction product = *Contraction::of(rewriter, old);
    const ProductGains& gains = gains_[old.id()];
    if (is_amplified) amplify(builder, product, gains);
    if (!layers_.contains(old.id())) return product.build(builder);

    const LayerGrids& quant_params = layers_.at(old.id());
    const std::optional<QuantizedWeights> weights =
        quantize_weights(product, is_float(quant_params.input.type) ? quant_params.input.type : DataType::int8);
    if (!weights) {
      log_.unquantized[label_of(old.node().origin)] = "its weights are not all finite";
      return product.build(builder);
    }
    Layer layer = {product, quant_params, *weights, amplified_means(product, quant_params.input_channels, gains.input)};
    if (!simulates_) return layer.on_bytes(builder);
    log_.switches.push_back(label_of(old.node().origin));
    return layer.rounding_when(builder, next_switch(builder));
  }

 private:
  void amplify(Builder& builder, Contraction& product, const ProductGains& gains) {
    const auto times = [&](Value x, const Gains& factors) {
      // Large constants are told apart by address, and two readers of one input should share its bytes.
      const Tensor& vector = vectors_.try_emplace(factors, Tensor::from({std::ssize(factors)}, factors)).first->second;
      return builder.map(Function::mul, {x, builder.broadcast(builder.constant(vector), x.shape())});
    };
    product.weights = builder.constant(amplified_weights(product, gains));
    if (product.bias && !gains.result.empty()) product.bias = times(product.bias, gains.result);
    if (gains.must_amplify_input) product.x = times(product.x, gains.input);
  }

  Value next_switch(Builder& builder) {
    if (!switches_) switches_ = builder.input(switches_input, {DataType::boolean, {std::ssize(layers_)}});
    return builder.reindex(switches_, {}, {{switched_++}});
  }

  bool simulates_;
  PrecisionLog& log_;
  std::map<int, LayerGrids> layers_;
  std::map<int, ProductGains> gains_;
  std::map<Gains, Tensor> vectors_;
  Value switches_;
  int64_t switched_ = 0;
};

}  // namespace

Graph quantize_layers(const Graph& graph, const Options& options, PrecisionLog& log) {
  LayerQuantizer quantizer(graph, options, log);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return quantizer.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
