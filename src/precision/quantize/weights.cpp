#include "precision/quantize/weights.h"

#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "reference/evaluate.h"

namespace ingot::passes {
namespace {

/// Visits the position of each weight, with its output channel and its input channel.
void for_each_weight(const Contraction& contraction, const auto& visit) {
  const int64_t outputs = contraction.weights.shape()[contraction.channel_axis()].offset();
  const int64_t inputs = contraction.weights.shape()[contraction.k_axis()].offset();
  int64_t position = 0;
  if (!contraction.conv()) {
    for (int64_t input = 0; input < inputs; ++input) {
      for (int64_t output = 0; output < outputs; ++output) visit(position++, output, input);
    }
    return;
  }
  const int64_t taps =
      ingot::product(std::span(contraction.weights.shape()).subspan(1, contraction.weights.rank() - 2)).offset();
  for (int64_t output = 0; output < outputs; ++output) {
    const int64_t first = output / (outputs / contraction.conv()->groups) * inputs;
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t input = first; input < first + inputs; ++input) visit(position++, output, input);
    }
  }
}

/// Calls `use` with the weights' elements, in the type that they are stored in.
auto with_elements(const Contraction& contraction, const auto& use) {
  const Tensor weights = constant_tensor(contraction.weights);
  switch (weights.type()) {
    case DataType::float16: return use(static_cast<const Half*>(weights.raw_data()));
    case DataType::bfloat16: return use(static_cast<const BFloat16*>(weights.raw_data()));
    default: return use(weights.data<float>());
  }
}

}  // namespace

Tensor constant_tensor(Value value) {
  if (const auto* constant = value.as<op::Constant>()) return constant->value;
  Sizes no_sizes;
  return reference::evaluate(value.node(), {&value.input(0).as<op::Constant>()->value, 1}, no_sizes)[0];
}

Tensor equalized_weights(const Contraction& contraction, const Equalization& factors) {
  const Tensor weights = constant_tensor(contraction.weights);
  Tensor result = uninitialized_tensor(DataType::float32, weights.shape());
  const auto* from = weights.data<float>();
  auto* to = result.data<float>();
  const auto factor = [](const Factors& of, int64_t channel) { return of.empty() ? 1 : of[channel]; };
  for_each_weight(contraction, [&](int64_t position, int64_t output, int64_t input) {
    to[position] = from[position] * factor(factors.result, output) / factor(factors.input, input);
  });
  return result;
}

std::optional<QuantizedWeights> quantize_weights(const Contraction& contraction, DataType type) {
  const Shape shape = *static_shape(contraction.weights.shape());
  QuantizedWeights result = {uninitialized_tensor(type, shape),
                             Tensor(DataType::float32, {shape[contraction.channel_axis()]})};
  const std::span scales(result.scales.data<float>(), result.scales.element_count());
  return with_elements(contraction, [&](const auto* elements) -> std::optional<QuantizedWeights> {
    bool is_finite = true;
    for_each_weight(contraction, [&](int64_t position, int64_t output, int64_t /*input*/) {
      const float magnitude = std::abs(static_cast<float>(elements[position]));
      is_finite &= magnitude <= std::numeric_limits<float>::max();
      scales[output] = std::max(scales[output], magnitude);
    });
    if (!is_finite) return std::nullopt;
    const auto highest = static_cast<float>(highest_of(type).real());
    for (float& scale : scales) scale = std::max(scale / highest, std::numeric_limits<float>::min());

    auto* quantized = static_cast<uint8_t*>(result.quantized.raw_data());
    constexpr float rounder = 0x1.8p23F;  // Adding it rounds a float to an integer.
    for_each_weight(contraction, [&](int64_t position, int64_t output, int64_t /*input*/) {
      const float steps = static_cast<float>(elements[position]) / scales[output];
      quantized[position] = type == DataType::int8 ? std::bit_cast<uint32_t>(steps + rounder) : Float8(steps).bits;
    });
    return result;
  });
}

Tensor lost_to_rounding(const Contraction& contraction, const QuantizedWeights& weights,
                        std::span<const float> exact_input, std::span<const float> rounded_input) {
  const auto* quantized = weights.quantized.data<int8_t>();
  const auto* scales = weights.scales.data<float>();
  std::vector<double> lost(weights.scales.element_count());
  with_elements(contraction, [&](const auto* elements) {
    for_each_weight(contraction, [&](int64_t position, int64_t output, int64_t input) {
      const double exact = static_cast<float>(elements[position]);
      const double rounded = static_cast<double>(scales[output]) * quantized[position];
      lost[output] += exact * exact_input[input] - rounded * rounded_input[input];
    });
  });
  return Tensor::from(weights.scales.shape(), std::vector<float>(lost.begin(), lost.end()));
}

}  // namespace ingot::passes
