// MatMul, Conv and Attention.

#include "reference/contractions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/data_type.h"
#include "base/reporter.h"
#include "base/shape.h"
#include "reference/arithmetic.h"
#include "reference/kinds.h"

namespace ingot::reference {
namespace {

/// This many output rows share each converted slice of the weights. The weights are never converted to double as a
/// whole.
constexpr int64_t rows_at_once = 16;
/// Loops over this many elements become vector instructions.
constexpr size_t lanes = 4;

/// Float and quantised layers accumulate in `double`, and other integer layers in `uint64_t`, which wraps.
template <typename Number>
void load_numbers(const Tensor& tensor, int64_t first, std::vector<Number>& numbers) {
  if constexpr (std::is_same_v<Number, double>) {
    load_reals(tensor, first, numbers);
  } else {
    for (Number& number : numbers) number = element_at(tensor, first++).integer();
  }
}

template <typename Number>
std::vector<Number> numbers_of(const Tensor& tensor) {
  std::vector<Number> numbers(tensor.element_count());
  load_numbers(tensor, 0, numbers);
  return numbers;
}

template <typename Number>
void add_multiple(Number* __restrict accumulators, Number factor, const Number* __restrict terms, size_t count) {
  size_t at = 0;
  for (; at + lanes <= count; at += lanes) {
#pragma GCC unroll 4
    for (size_t lane = 0; lane < lanes; ++lane) accumulators[at + lane] += factor * terms[at + lane];
  }
  for (; at < count; ++at) accumulators[at] += factor * terms[at];
}

template <typename Number>
Number dot(const Number* a, const Number* b, size_t count) {
  std::array<Number, lanes> accumulators = {};
  size_t at = 0;
  for (; at + lanes <= count; at += lanes) {
#pragma GCC unroll 4
    for (size_t lane = 0; lane < lanes; ++lane) accumulators[lane] += a[at + lane] * b[at + lane];
  }
  return std::inner_product(a + at, a + count, b + at,
                            std::accumulate(accumulators.begin(), accumulators.end(), Number{0}));
}

template <typename Number>
Tensor finish_accumulators(const std::vector<Number>& accumulators, const Epilogue& epilogue, const Invocation& call) {
  Tensor result = call.new_result();
  for (int64_t at = 0; at < std::ssize(accumulators); ++at) {
    const int64_t column = at % call.shape.back();
    const auto element = [&](int input, int64_t place) {
      return element_at(call.inputs[input], epilogue.is_vector_input(input) ? place : at);
    };
    if constexpr (std::is_same_v<Number, double>) {
      const auto real = [&](int input, int64_t place) { return element(input, place).real(); };
      set_element(result, at, apply_epilogue(epilogue, accumulators[at], column, std::cref(real)));
    } else {
      ensure(epilogue.activation.kind == Activation::Kind::none, "only floats have an activation");
      const Scalar bias = epilogue.has_bias ? element(Epilogue::bias_input, column) : 0;
      const Scalar residual = epilogue.has_residual() ? element(epilogue.residual_input(), 0) : 0;
      set_element(result, at, accumulators[at] + bias.integer() + residual.integer());
    }
  }
  return result;
}

template <typename Number>
Tensor multiply(const op::MatMul& matmul, const Invocation& call) {
  const auto a = numbers_of<Number>(call.inputs[0]);
  const int64_t n = call.shape.back();
  const int64_t k = call.inputs[0].shape().back();
  const int64_t rows = n == 0 ? 0 : element_count(call.shape) / n;
  const int64_t rows_per_matrix = call.inputs[1].shape().size() == 2 ? rows : call.shape[call.shape.size() - 2];
  std::vector<Number> accumulators(rows * n);
  std::vector<Number> row_of_b(n);
  for (int64_t first = 0, end = 0; first < rows; first = end) {
    const int64_t matrix = first / rows_per_matrix;
    end = std::min(first + rows_at_once, (matrix + 1) * rows_per_matrix);
    for (int64_t inner = 0; inner < k; ++inner) {
      poll_cancellation();
      load_numbers(call.inputs[1], (matrix * k + inner) * n, row_of_b);
      for (int64_t row = first; row < end; ++row)
        add_multiple(&accumulators[row * n], a[row * k + inner], row_of_b.data(), n);
    }
  }
  return finish_accumulators(accumulators, matmul.epilogue, call);
}

template <typename Number>
Tensor convolve(const op::Conv& conv, const Invocation& call) {
  const auto x = numbers_of<Number>(call.inputs[0]);
  const Shape& x_shape = call.inputs[0].shape();
  const Shape& weight_shape = call.inputs[1].shape();
  const Shape window(weight_shape.begin() + 1, weight_shape.end() - 1);
  const Shape pads = ingot::evaluate(conv.pads_begin, call.sizes);
  const int64_t taps = element_count(window);
  const int64_t filters = call.shape.back();
  const int64_t group_channels = weight_shape.back();

  struct TapRead {
    int64_t pixel;
    int64_t tap;
    int64_t source;
  };
  std::vector<TapRead> terms;
  std::vector<Number> accumulators(element_count(call.shape));
  std::vector<Number> weights(taps * group_channels);
  const auto add_terms = [&] {
    for (int64_t filter = 0; filter < filters; ++filter) {
      poll_cancellation();
      load_numbers(call.inputs[1], filter * taps * group_channels, weights);
      const Number* group = x.data() + filter / (filters / conv.groups) * group_channels;
      for (const auto [pixel, tap, source] : terms) {
        accumulators[pixel * filters + filter] +=
            dot(group + source * x_shape.back(), weights.data() + tap * group_channels, group_channels);
      }
    }
    terms.clear();
  };
  for_each_position({call.shape.begin(), call.shape.end() - 1}, [&](const Shape& output, int64_t pixel) {
    for_each_position(window, [&](const Shape& tap, int64_t tap_offset) {
      if (const auto source = input_pixel_of_tap(conv, pads, x_shape, output, tap)) {
        terms.push_back({pixel, tap_offset, *source});
      }
    });
    if ((pixel + 1) % rows_at_once == 0) add_terms();
  });
  add_terms();
  return finish_accumulators(accumulators, conv.epilogue, call);
}

}  // namespace

std::optional<int64_t> input_pixel_of_tap(const op::Conv& conv, const Shape& pads_begin, const Shape& input,
                                          const Shape& output, const Shape& tap) {
  int64_t pixel = output[0];
  for (size_t axis = 0; axis < tap.size(); ++axis) {
    const int64_t shift = tap[axis] * conv.dilations[axis] - pads_begin[axis];
    const int64_t stride = conv.strides[axis];
    if (conv.transposed && (output[axis + 1] - shift) % stride != 0) return std::nullopt;
    const int64_t at = conv.transposed ? (output[axis + 1] - shift) / stride : output[axis + 1] * stride + shift;
    if (at < 0 || at >= input[axis + 1]) return std::nullopt;
    pixel = pixel * input[axis + 1] + at;
  }
  return pixel;
}

void attention_softmax(std::span<double> scores) {
  constexpr double masked = -std::numeric_limits<double>::infinity();
  double largest = masked;
  for (const double score : scores) largest = apply_to_reals(Function::max, largest, score);
  for (double& score : scores) score = largest == masked ? 0 : std::exp(score - largest);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score = total == 0 ? 0 : score / total;
}

Tensor compute(const op::MatMul& matmul, const Invocation& call) {
  return is_float(call.element) || matmul.epilogue.quantized ? multiply<double>(matmul, call)
                                                             : multiply<uint64_t>(matmul, call);
}

Tensor compute(const op::Conv& conv, const Invocation& call) {
  return is_float(call.element) || conv.epilogue.quantized ? convolve<double>(conv, call)
                                                           : convolve<uint64_t>(conv, call);
}

Tensor compute(const op::Attention& attention, const Invocation& call) {
  const auto q = numbers_of<double>(call.inputs[0]);
  const auto k = numbers_of<double>(call.inputs[1]);
  const auto v = numbers_of<double>(call.inputs[2]);
  const int64_t heads = call.shape[1];
  const int64_t key_heads = call.inputs[1].shape()[1];
  const int64_t keys = call.inputs[1].shape()[2];
  const int64_t head_size = call.inputs[1].shape()[3];
  const int64_t width = call.shape[3];

  Tensor result = call.new_result();
  for_each_position({call.shape.begin(), call.shape.end() - 1}, [&](const Shape& query, int64_t row) {
    const int64_t first_key = (query[0] * key_heads + query[1] / (heads / key_heads)) * keys;
    std::vector<double> scores(attention.causal ? std::min(keys, query[2] + 1) : keys);
    for (int64_t key = 0; key < std::ssize(scores); ++key) {
      const double* q_row = q.data() + row * head_size;
      scores[key] =
          attention.scale * std::inner_product(q_row, q_row + head_size, k.data() + (first_key + key) * head_size, 0.0);
      if (!attention.has_bias) continue;
      const Tensor& bias = call.inputs[3];
      scores[key] = attention.biased(scores[key], element_at(bias, (row * keys + key) % bias.element_count()).real());
    }
    attention_softmax(scores);
    std::vector<double> accumulators(width);
    for (int64_t key = 0; key < std::ssize(scores); ++key) {
      for (int64_t at = 0; at < width; ++at) accumulators[at] += scores[key] * v[(first_key + key) * width + at];
    }
    store_reals(result, row * width, accumulators);
  });
  return result;
}

}  // namespace ingot::reference
