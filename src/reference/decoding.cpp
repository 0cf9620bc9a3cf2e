// Unpack, Linear and CachedAttention.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/io/bytes.h"
#include "reference/arithmetic.h"
#include "reference/kinds.h"

namespace ingot::reference {
namespace {

using Reals = std::vector<double>;

double real_at(const Tensor& tensor, int64_t position) {
  return element_at(tensor, position).real();
}

Reals run_of(const Tensor& tensor, int64_t first, int64_t count) {
  Reals reals(count);
  for (int64_t i = 0; i < count; ++i) reals[i] = real_at(tensor, first + i);
  return reals;
}

double dot(const Reals& a, const Reals& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Reals unpacked_row(const op::Unpack& unpack, std::span<const Tensor> operands, int64_t row) {
  const int64_t bytes = operands[0].shape()[1];
  Reals weights(bytes * 8 / unpack.bits);
  for (int64_t k = 0; k < std::ssize(weights); ++k) {
    const Scalar byte = element_at(operands[0], row * bytes + k * unpack.bits / 8);
    const double code = unpack.bits == 8 ? byte.real() : static_cast<double>(byte.integer() >> k % 2 * 4 & 15);
    const int64_t block = row * operands[1].shape()[1] + k / unpack.block;
    const double value = operands[2].type() == DataType::float32 ? real_at(operands[2], static_cast<int64_t>(code))
                                                                 : code - real_at(operands[2], block);
    weights[k] = value * real_at(operands[1], block);
  }
  return weights;
}

Reals input_row(const op::Linear& linear, std::span<const Tensor> inputs, int64_t row) {
  const int64_t k = inputs[0].shape()[1];
  Reals x = run_of(inputs[0], row * k, k);
  if (!linear.normalizes) return x;
  const double mean = linear.centered ? std::reduce(x.begin(), x.end()) / static_cast<double>(k) : 0;
  for (double& element : x) element -= mean;
  const double deviation = std::sqrt(dot(x, x) / static_cast<double>(k) + linear.epsilon);
  for (int64_t i = 0; i < k; ++i) {
    x[i] /= deviation;
    if (linear.has_gain) x[i] *= real_at(inputs[linear.gain_input()], i);
    if (linear.has_shift) x[i] += real_at(inputs[linear.shift_input()], i);
  }
  return x;
}

/// One head of q or k, for the token with that number in the whole batch.
Reals rotated(const op::CachedAttention& how, std::span<const Tensor> inputs, const Reals& x, int64_t token) {
  Reals y = x;
  const int64_t turned = how.rotates ? inputs[how.cosines].shape()[2] : 0, step = how.interleaved ? 1 : turned / 2;
  for (int64_t i = 0; i < turned; ++i) {
    const double partner = i / step % 2 == 0 ? -x[i + step] : x[i - step];
    y[i] = x[i] * real_at(inputs[how.cosines], token * turned + i) +
           partner * real_at(inputs[how.sines], token * turned + i);
  }
  return y;
}

}  // namespace

Tensor compute(const op::Unpack& unpack, const Invocation& call) {
  Tensor result = call.new_result();
  for (int64_t row = 0; row < call.shape[0]; ++row) {
    std::ranges::copy(unpacked_row(unpack, call.inputs, row), result.data<float>() + row * call.shape[1]);
  }
  return result;
}

Tensor compute(const op::Linear& linear, const Invocation& call) {
  const Epilogue& epilogue = linear.epilogue;
  const int64_t columns = call.shape[1], k = call.inputs[0].shape()[1];
  Tensor result = call.new_result();
  for (int64_t row = 0; row < call.shape[0]; ++row) {
    const Reals x = input_row(linear, call.inputs, row);
    const auto product = [&](int64_t n) {
      const Reals weights = linear.is_packed() ? unpacked_row(linear.packing, call.inputs.subspan(1), n)
                                               : run_of(call.inputs[1], n * k, k);
      return dot(x, weights) + (epilogue.has_bias ? real_at(call.inputs[linear.bias_input()], n) : 0);
    };
    for (int64_t n = 0; n < columns; ++n) {
      const double residual = epilogue.has_residual() ? real_at(call.inputs.back(), row * columns + n) : 0;
      const bool adds_first = epilogue.residual == Epilogue::Residual::before_activation;
      double y = product(linear.gate_is_last ? columns + n : n) + (adds_first ? residual : 0);
      y = activate(epilogue.activation, y) + (adds_first ? 0 : residual);
      if (linear.gated) y *= product(linear.gate_is_last ? n : columns + n);
      set_element(result, row * columns + n, y);
    }
  }
  return result;
}

std::vector<Tensor> compute(const op::CachedAttention& attention, const Invocation& call) {
  using enum op::CachedAttention::Operand;
  const std::span<const Tensor> in = call.inputs;
  const int64_t tokens = call.shape[1], heads = call.shape[2], size = call.shape[3];
  const int64_t groups = in[key_cache].shape()[1], capacity = in[key_cache].shape()[2];
  const auto copy_of = [](const Tensor& x) {
    return Bytes::copy_of(Bytes::of(x).text()).to_tensor(x.type(), x.shape());
  };
  Tensor result = call.new_result(), all_keys = copy_of(in[key_cache]), all_values = copy_of(in[value_cache]);
  const auto start_of = [&](int64_t b) {
    return std::clamp(element_at(in[starts], b).integer(), {}, capacity - tokens);
  };

  for_each_position({call.shape[0], groups, tokens}, [&](const Shape& at, int64_t line) {
    const Reals key = rotated(attention, in, run_of(in[keys], line * size, size), at[0] * tokens + at[2]);
    const int64_t first = ((at[0] * groups + at[1]) * capacity + start_of(at[0]) + at[2]) * size;
    for (int64_t i = 0; i < size; ++i) {
      set_element(all_keys, first + i, key[i]);
      set_element(all_values, first + i, real_at(in[values], line * size + i));
    }
  });

  for_each_position({call.shape[0], heads, tokens}, [&](const Shape& at, int64_t line) {
    const Reals query = rotated(attention, in, run_of(in[queries], line * size, size), at[0] * tokens + at[2]);
    const int64_t length = std::clamp(element_at(in[ends], at[0]).integer(), {}, capacity);
    const int64_t position = (attention.counts_from_end ? length - tokens : start_of(at[0])) + at[2];
    const int64_t first = (at[0] * groups + at[1] / (heads / groups)) * capacity;
    const int64_t end = attention.causal ? std::min(length, position + 1) : length;
    std::vector<std::pair<int64_t, double>> scores;
    double largest = -HUGE_VAL, total = 0;
    for (int64_t key = attention.window > 0 ? std::max<int64_t>(position + 1 - attention.window, 0) : 0; key < end;
         ++key) {
      const double bias = attention.has_bias ? real_at(in.back(), line * capacity + key) : 0;
      if (bias == -HUGE_VAL) continue;
      double score = attention.scale * dot(query, run_of(all_keys, (first + key) * size, size));
      if (attention.softcap > 0) score = attention.softcap * std::tanh(score / attention.softcap);
      largest = std::max(largest, scores.emplace_back(key, score + bias).second);
    }
    for (auto& [key, score] : scores) total += score = std::exp(score - largest);
    for (int64_t i = 0; i < size; ++i) {
      double sum = 0;
      for (const auto& [key, weight] : scores) sum += weight / total * real_at(all_values, (first + key) * size + i);
      set_element(result, ((at[0] * tokens + at[2]) * heads + at[1]) * size + i, sum);
    }
  });
  return {result, all_keys, all_values};
}

}  // namespace ingot::reference
