#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "base/data_type.h"
#include "passes/choose_grids.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "reference/evaluate.h"

namespace ingot::passes {
namespace {

/// Of a Constant, or a Reindex of one.
Tensor constant_tensor(Value value) {
  if (const auto* constant = value.as<op::Constant>()) return constant->value;
  Sizes no_sizes;
  return reference::evaluate(value.node(), {&value.input(0).as<op::Constant>()->value, 1}, no_sizes)[0];
}

struct QuantizedWeights {
  Tensor bytes;
  Tensor scales;  ///< One an output channel.
};

/// Visits the position of each weight, with its output channel, which is along the first axis or the last.
void for_each_weight(const Tensor& weights, int channel_axis, const auto& visit) {
  const int64_t rows = weights.shape()[0];
  const int64_t columns = rows == 0 ? 0 : weights.element_count() / rows;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      visit(row * columns + column, channel_axis == 0 ? row : column);
  }
}

/// Gives nothing for weights that are not all finite.
template <typename Element>
std::optional<QuantizedWeights> quantize_elements(const Tensor& weights, int channel_axis, DataType type) {
  const auto* elements = static_cast<const Element*>(weights.raw_data());
  QuantizedWeights result = {uninitialized_tensor(type, weights.shape()),
                             Tensor(DataType::float32, {weights.shape()[channel_axis]})};
  const std::span scales(result.scales.data<float>(), result.scales.element_count());
  bool is_finite = true;
  for_each_weight(weights, channel_axis, [&](int64_t position, int64_t channel) {
    const float magnitude = std::abs(static_cast<float>(elements[position]));
    is_finite &= magnitude <= std::numeric_limits<float>::max();
    scales[channel] = std::max(scales[channel], magnitude);
  });
  if (!is_finite) return std::nullopt;
  const auto highest = static_cast<float>(highest_of(type).real());
  for (float& scale : scales) scale = std::max(scale / highest, std::numeric_limits<float>::min());

  auto* bytes = static_cast<uint8_t*>(result.bytes.raw_data());
  constexpr float rounder = 0x1.8p23F;  // Beside it, a float's last place is 1.
  for_each_weight(weights, channel_axis, [&](int64_t position, int64_t channel) {
    const float steps = static_cast<float>(elements[position]) / scales[channel];
    bytes[position] = type == DataType::int8 ? std::bit_cast<uint32_t>(steps + rounder) : Float8(steps).bits;
  });
  return result;
}

std::optional<QuantizedWeights> quantize_weights(const Product& product, const Grid& input) {
  const Tensor weights = constant_tensor(product.weights);
  const DataType type = is_float(input.type) ? input.type : DataType::int8;
  switch (weights.type()) {
    case DataType::float16: return quantize_elements<Half>(weights, product.channel_axis(), type);
    case DataType::bfloat16: return quantize_elements<BFloat16>(weights, product.channel_axis(), type);
    default: return quantize_elements<float>(weights, product.channel_axis(), type);
  }
}

Value rounded_to(Builder& builder, Value x, const Grid& grid) {
  return builder.cast(dequantize(builder, quantize(builder, x, grid), grid), x.element());
}

void run_on_bytes(Builder& builder, Product& product, const LayerGrids& grids, const QuantizedWeights& weights) {
  product.epilogue().result = product.x.element();
  product.x = quantize(builder, product.x, grids.input);
  product.weights = builder.constant(weights.bytes);
  product.scales = scale_by(builder, builder.constant(weights.scales), grids.input.scale);
  product.bias = product.bias ? builder.cast(product.bias, DataType::float32) : builder.full(product.scales.type(), 0);
  product.grids = grids_input(builder);
  if (grids.residual) product.residual = rounded_to(builder, product.residual, *grids.residual);
}

void round_when(Builder& builder, Value is_on, Product& product, const LayerGrids& grids,
                const QuantizedWeights& weights) {
  const auto switch_to = [&](Value& exact, Value rounded) {
    exact = builder.map(Function::select, {is_on, builder.cast(rounded, exact.element()), exact});
  };
  const Dims& shape = product.weights.shape();
  const Value scales =
      builder.reindex(builder.constant(weights.scales), shape, {{identity_position(shape)[product.channel_axis()]}});
  const Value zero = builder.full({weights.bytes.type(), {}}, 0);
  switch_to(product.weights, builder.dequantize(builder.constant(weights.bytes), scales, zero));
  switch_to(product.x, rounded_to(builder, product.x, grids.input));
  if (grids.residual) switch_to(product.residual, rounded_to(builder, product.residual, *grids.residual));
}

}  // namespace

Graph quantize_layers(const Graph& graph, const Options& options) {
  const Quantization& quantization = options.quantization;
  const std::map<int, LayerGrids> layers = choose_grids(graph, options);
  Value switches;
  int64_t switched = 0;
  return replace_values(graph, [&](Rewriter& rewriter, Value old) -> Value {
    const auto layer = layers.find(old.id());
    if (layer == layers.end()) return {};
    Builder& builder = rewriter.builder();
    Product product = *Product::of(rewriter, old);
    const std::optional<QuantizedWeights> weights = quantize_weights(product, layer->second.input);
    if (!weights) {
      if (quantization.explain) quantization.explain(old.node().origin, "its weights are not all finite");
      return {};
    }
    if (quantization.simulate) {
      if (!switches) switches = builder.input(Quantization::switches_input, {DataType::boolean, {std::ssize(layers)}});
      quantization.simulate(old.node().origin);
      round_when(builder, builder.reindex(switches, {}, {{switched++}}), product, layer->second, *weights);
    } else {
      run_on_bytes(builder, product, layer->second, *weights);
    }
    return product.build(builder);
  });
}

}  // namespace ingot::passes
