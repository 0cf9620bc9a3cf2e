// The nodes that make or change elements one by one.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/data_type.h"
#include "base/io/bytes.h"
#include "base/reporter.h"
#include "reference/arithmetic.h"
#include "reference/kinds.h"

namespace ingot::reference {
namespace {

/// Constant folding runs whole weight tensors through this, so it works on blocks of doubles and not on `Scalar`s.
void map_reals(Function function, std::span<const Tensor> inputs, Tensor& result) {
  constexpr int64_t block = 1024;
  std::array<double, block> first = {};
  std::array<double, block> second = {};
  const int64_t total = result.element_count();
  for (int64_t start = 0; start < total; start += block) {
    poll_cancellation();
    const size_t count = std::min(block, total - start);
    load_reals(inputs[0], start, {first.data(), count});
    if (inputs.size() > 1) load_reals(inputs[1], start, {second.data(), count});
    if (function != Function::cast) {
      for (size_t at = 0; at < count; ++at) first[at] = apply_to_reals(function, first[at], second[at]);
    }
    store_reals(result, start, {first.data(), count});
  }
}

void map_scalars(Function function, std::span<const Tensor> inputs, Tensor& result) {
  std::vector<Scalar> arguments(inputs.size());
  const int64_t total = result.element_count();
  for (int64_t at = 0; at < total; ++at) {
    poll_cancellation();
    for (size_t input = 0; input < inputs.size(); ++input) arguments[input] = element_at(inputs[input], at);
    set_element(result, at, apply(function, arguments, inputs.back().type(), result.type()));
  }
}

/// Each element is `convert(x, scale, zero point)`.
Tensor map_quantized(const Invocation& call, const auto& convert) {
  constexpr int64_t block = 1024;
  std::array<std::array<double, block>, 3> reals = {};
  Tensor result = call.new_result();
  const int64_t total = result.element_count();
  for (int64_t start = 0; start < total; start += block) {
    poll_cancellation();
    const size_t count = std::min(block, total - start);
    for (size_t input = 0; input < 3; ++input) load_reals(call.inputs[input], start, {reals[input].data(), count});
    for (size_t at = 0; at < count; ++at) {
      reals[0][at] = convert(static_cast<float>(reals[0][at]), static_cast<float>(reals[1][at]), reals[2][at]);
    }
    store_reals(result, start, {reals[0].data(), count});
  }
  return result;
}

}  // namespace

Tensor compute(const op::Iota& iota, const Invocation& call) {
  Tensor result = call.new_result();
  for_each_position(call.shape, [&](const Shape& position, int64_t offset) {
    set_element(result, offset, ingot::evaluate(iota.value, call.sizes, position));
  });
  return result;
}

Tensor compute(const op::Map& map, const Invocation& call) {
  if (map.function == Function::bitcast && call.element != DataType::boolean) {
    return Bytes::of(call.inputs[0]).to_tensor(call.element, call.shape);
  }
  const DataType argument = call.inputs[0].type();
  const bool is_exact_in_double = map.function == Function::cast && is_float(call.element) && size_of(argument) < 8;
  Tensor result = call.new_result();
  if (is_float(argument) || is_exact_in_double) {
    map_reals(map.function, call.inputs, result);
  } else {
    map_scalars(map.function, call.inputs, result);
  }
  return result;
}

Tensor compute(const op::Reinterpret& /*reinterpret*/, const Invocation& call) {
  return Bytes::of(call.inputs[0]).to_tensor(call.element, call.shape);
}

Tensor compute(const op::Quantize& /*quantize*/, const Invocation& call) {
  if (is_float(call.element)) {
    return map_quantized(call,
                         [](float x, float scale, double zero) { return zero == 0 ? x / scale : x / scale + zero; });
  }
  const double low = lowest_of(call.element).real(), high = highest_of(call.element).real();
  return map_quantized(
      call, [&](float x, float scale, double zero) { return std::clamp(std::nearbyint(x / scale) + zero, low, high); });
}

Tensor compute(const op::Dequantize& /*dequantize*/, const Invocation& call) {
  return map_quantized(call, [](float x, float scale, double zero) { return (x - static_cast<float>(zero)) * scale; });
}

}  // namespace ingot::reference
