#include "precision/quantize/quant_params.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "passes/match.h"

namespace ingot::passes {

std::optional<QuantParams> quant_params_of(Value value) {
  if (!value.as<op::Quantize>() && !value.as<op::Dequantize>()) return std::nullopt;
  const std::optional<Scalar> scale = uniform_value(value.input(1));
  const std::optional<Scalar> zero = uniform_value(value.input(2));
  const DataType type = value.input(2).element();
  if (!scale || !zero || !is_8bit(type) || (is_float(type) && zero->real() != 0)) return std::nullopt;
  // A kernel multiplies by the inverse, and only a positive scale keeps the order of elements.
  const QuantParams params = {type, static_cast<float>(scale->real()), static_cast<float>(zero->real())};
  return params.scale > 0 && std::isnormal(params.scale) ? std::optional(params) : std::nullopt;
}

std::string_view obstacle_to_8_bits(const Contraction& layer, Device::Kind device, bool has_constant_weights) {
  if (!has_constant_weights || (!layer.conv() && layer.weights.rank() != 2))
    return "it has no constant matrix of weights";
  if (layer.conv() && layer.conv()->groups != 1 && device == Device::Kind::cuda) {
    const bool keeps_channels = layer.is_depthwise() && layer.weights.shape()[0] == layer.conv()->groups;
    if (!keeps_channels || layer.conv()->groups % int8_channel_multiple != 0) {
      return "the GPU has no 8-bit kernel for its groups";
    }
  }
  if (layer.conv() && layer.conv()->transposed) return "there is no 8-bit kernel for a transposed convolution";
  return {};
}

bool is_float_cast(Value value) {
  const auto is_supported = [](Value x) { return is_kernel_float(x.element()); };
  return value.is(Function::cast) && is_supported(value) && is_supported(value.input(0));
}

Value quantize(Builder& builder, Value x, const QuantParams& params) {
  Value source = x;
  while (is_float_cast(source)) source = source.input(0);
  if (source.as<op::Dequantize>() && quant_params_of(source) == params) return source.input(0);
  return builder.quantize(x, builder.full({DataType::float32, {}}, params.scale),
                          builder.full({params.type, {}}, params.zero));
}

Value dequantize(Builder& builder, Value quantized, const QuantParams& params) {
  return builder.dequantize(quantized, builder.full({DataType::float32, {}}, params.scale),
                            builder.full({params.type, {}}, params.zero));
}

std::optional<Dequantized> Dequantized::behind(Value value) {
  Values movements;
  for (; value.as<op::Reindex>() || is_float_cast(value); value = value.input(0)) {
    if (value.as<op::Reindex>()) movements.push_back(value);
  }
  if (!value.as<op::Dequantize>()) return std::nullopt;
  return Dequantized{value, std::move(movements)};
}

std::optional<QuantParams> Dequantized::params() const {
  const auto fills_with_zero = [](Value moved) {
    return as_unguarded(moved) || moved.as<op::Reindex>()->fill.real() == 0;
  };
  return std::ranges::all_of(movements, fills_with_zero) ? quant_params_of(source) : std::nullopt;
}

Value Dequantized::moved(Builder& builder, int input) const {
  Value value = source.input(input);
  for (auto movement = movements.rbegin(); movement != movements.rend(); ++movement) {
    value = reindex_quantized(builder, *movement, value, params().value_or(QuantParams{}));
  }
  return value;
}

Value reindex_quantized(Builder& builder, Value moved, Value quantized, const QuantParams& params) {
  op::Reindex how = *moved.as<op::Reindex>();
  if (!how.guards.empty()) {
    const float steps = static_cast<float>(how.fill.real()) / params.scale;
    const double element = is_float(params.type) ? steps : std::nearbyint(steps) + params.zero;
    how.fill =
        Scalar(std::clamp(element, lowest_of(params.type).real(), highest_of(params.type).real())).as(params.type);
  }
  return builder.reindex(quantized, moved.shape(), std::move(how));
}

Value quant_params_input(Builder& builder, const std::optional<QuantParams>& residual,
                         const std::optional<QuantParams>& result) {
  std::vector<float> numbers(Epilogue::quant_param_count);
  numbers[Epilogue::residual_scale] = residual.value_or(QuantParams{}).scale;
  numbers[Epilogue::residual_zero] = residual.value_or(QuantParams{}).zero;
  numbers[Epilogue::result_scale] = result.value_or(QuantParams{}).scale;
  numbers[Epilogue::result_zero] = result.value_or(QuantParams{}).zero;
  return builder.constant(Tensor::from({Epilogue::quant_param_count}, numbers));
}

}  // namespace ingot::passes
