#include <algorithm>

#include "base/data_type.h"
#include "precision/passes.h"
#include "precision/quantize/weights.h"

namespace ingot::passes {
namespace {

Value rounded_to(Builder& builder, Value x, const QuantParams& params) {
  return builder.cast(dequantize(builder, quantize(builder, x, params), params), x.element());
}

/// A layer that is being quantised.
struct Layer {
  Contraction contraction;
  const LayerQuantParams& quant_params;
  QuantizedWeights weights;
  std::vector<float> input_means;  ///< Of each channel, after equalisation. Zeros, where they are not known.

  /// The float32 bias, with bias correction for the rounded weights, and with the effect of an `offset` on every
  /// element of the input.
  Value bias(Builder& builder, float offset) const {
    const Value given = contraction.bias ? builder.cast(contraction.bias, DataType::float32)
                                         : builder.full({DataType::float32, {weights.scales.element_count()}}, 0);
    std::vector<float> offset_means = input_means;
    for (float& mean : offset_means) mean += offset;
    if (offset == 0 && std::ranges::all_of(input_means, [](float mean) { return mean == 0; })) return given;
    const Tensor lost = lost_to_rounding(contraction, weights, input_means, offset_means);
    return builder.map(Function::add, {given, builder.constant(lost)});
  }

  Value quantized(Builder& builder) {
    contraction.epilogue().result = contraction.x.element();
    contraction.x = quantize(builder, contraction.x, quant_params.input);
    const Value int8_weights = builder.constant(weights.quantized);
    contraction.scales = scale_by(builder, builder.constant(weights.scales), quant_params.input.scale);
    contraction.bias = bias(builder, quant_params.input.zero * quant_params.input.scale);
    contraction.weights = int8_weights;
    contraction.quant_params = quant_params_input(builder);
    if (quant_params.residual) contraction.residual = rounded_to(builder, contraction.residual, *quant_params.residual);
    return contraction.build(builder);
  }

  Value rounding_when(Builder& builder, Value is_on) {
    const auto switch_to = [&](Value& exact, Value rounded) {
      exact = builder.map(Function::select, {is_on, builder.cast(rounded, exact.element()), exact});
    };
    const Dims& shape = contraction.weights.shape();
    const Value scales = builder.reindex(builder.constant(weights.scales), shape,
                                         {{identity_position(shape)[contraction.channel_axis()]}});
    const Value zero = builder.full({weights.quantized.type(), {}}, 0);
    if (!contraction.bias)
      contraction.bias = builder.full({contraction.x.element(), {weights.scales.element_count()}}, 0);
    switch_to(contraction.bias, bias(builder, 0));
    switch_to(contraction.weights, builder.dequantize(builder.constant(weights.quantized), scales, zero));
    switch_to(contraction.x, rounded_to(builder, contraction.x, quant_params.input));
    if (quant_params.residual)
      switch_to(contraction.residual, rounded_to(builder, contraction.residual, *quant_params.residual));
    return contraction.build(builder);
  }
};

/// Whether most of a convolution's taps read padding, and not the input's mean.
bool reads_mostly_padding(const Contraction& contraction) {
  const op::Conv* conv = contraction.conv();
  for (size_t axis = 0; conv != nullptr && axis < conv->pads_begin.size(); ++axis) {
    if (proves_non_negative(conv->pads_begin[axis] + conv->pads_end[axis] - contraction.x.shape()[axis + 1]))
      return true;
  }
  return false;
}

std::vector<float> equalized_means(const Contraction& contraction, const ChannelStatistics* channels,
                                   const Factors& factors) {
  const int64_t groups = contraction.conv() ? contraction.conv()->groups : 1;
  std::vector<float> means(groups * contraction.weights.shape()[contraction.k_axis()].offset());
  if (channels == nullptr || channels->means.size() != means.size() || reads_mostly_padding(contraction)) return means;
  means = channels->means;
  for (size_t channel = 0; channel < factors.size(); ++channel) means[channel] *= factors[channel];
  return means;
}

class LayerQuantizer {
 public:
  LayerQuantizer(const Graph& graph, const Options& options, PrecisionLog& log)
      : simulates_(options.layers.simulates),
        log_(log),
        layers_(choose_quant_params(graph, options, log)),
        factors_(equalize_channels(graph, layers_)) {}

  Value rewrite(Rewriter& rewriter, Value old) {
    const bool is_equalized = factors_.contains(old.id());
    if (!is_equalized && !layers_.contains(old.id())) return {};
    Builder& builder = rewriter.builder();
    Contraction contraction = *Contraction::of(rewriter, old);
    const Equalization& factors = factors_[old.id()];
    if (is_equalized) equalize(builder, contraction, factors);
    if (!layers_.contains(old.id())) return contraction.build(builder);

    const LayerQuantParams& quant_params = layers_.at(old.id());
    const std::optional<QuantizedWeights> weights =
        quantize_weights(contraction, is_float(quant_params.input.type) ? quant_params.input.type : DataType::int8);
    if (!weights) {
      log_.unquantized[label_of(old.node().origin)] = "its weights are not all finite";
      return contraction.build(builder);
    }
    Layer layer = {contraction, quant_params, *weights,
                   equalized_means(contraction, quant_params.input_channels, factors.input)};
    if (!simulates_) return layer.quantized(builder);
    log_.switches.push_back(label_of(old.node().origin));
    return layer.rounding_when(builder, next_switch(builder));
  }

 private:
  void equalize(Builder& builder, Contraction& contraction, const Equalization& factors) {
    const auto times = [&](Value x, const Factors& factors) {
      // Large constants are told apart by address, and two readers of one input should share its quantised copy.
      const Tensor& vector = vectors_.try_emplace(factors, Tensor::from({std::ssize(factors)}, factors)).first->second;
      return builder.map(Function::mul, {x, builder.broadcast(builder.constant(vector), x.shape())});
    };
    contraction.weights = builder.constant(equalized_weights(contraction, factors));
    if (contraction.bias && !factors.result.empty()) contraction.bias = times(contraction.bias, factors.result);
    if (factors.must_scale_input) contraction.x = times(contraction.x, factors.input);
  }

  Value next_switch(Builder& builder) {
    if (!switches_) switches_ = builder.input(switches_input, {DataType::boolean, {std::ssize(layers_)}});
    return builder.reindex(switches_, {}, {{switched_++}});
  }

  bool simulates_;
  PrecisionLog& log_;
  std::map<int, LayerQuantParams> layers_;
  std::map<int, Equalization> factors_;
  std::map<Factors, Tensor> vectors_;
  Value switches_;
  int64_t switched_ = 0;
};

}  // namespace

Graph quantize_layers(const Graph& graph, const Options& options, PrecisionLog& log) {
  LayerQuantizer quantizer(graph, options, log);
  return replace_values(graph, [&](Rewriter& rewriter, Value old) { return quantizer.rewrite(rewriter, old); });
}

}  // namespace ingot::passes
