#include "tune/worker/oracle.h"

#include <algorithm>

#include "base/shape.h"
#include "reference/arithmetic.h"
#include "reference/products.h"

namespace ingot::worker {
namespace {

/// Elements of an input along one axis.
struct Line {
  int input = 0;
  int64_t offset = 0;
  int64_t stride = 0;
};

Line line_through(const Specimen& specimen, int input, const Shape& position, size_t axis) {
  return {input, specimen.inputs[input].offset_of(position), specimen.inputs[input].strides[axis]};
}

double dot(const Specimen& specimen, const Line& a, const Line& b, int64_t length) {
  double sum = 0;
  for (int64_t at = 0; at < length; ++at) {
    sum += specimen.input_at(a.input, a.offset + at * a.stride) * specimen.input_at(b.input, b.offset + at * b.stride);
  }
  return sum;
}

double finished(const Specimen& specimen, const Epilogue& epilogue, const Shape& position, double sum) {
  return reference::apply_epilogue(epilogue, sum, position.back(), [&](int input, int64_t at) {
    return specimen.input_at(input, epilogue.is_vector_input(input) ? at : specimen.inputs[input].offset_of(position));
  });
}

double matmul_element(const Specimen& specimen, const op::MatMul& matmul, const Shape& position) {
  const Line row = line_through(specimen, 0, {position[0], position[1], 0}, 2);
  const Line column = line_through(specimen, 1, {position[0], 0, position[2]}, 1);
  return finished(specimen, matmul.epilogue, position, dot(specimen, row, column, specimen.inputs[0].shape[2]));
}

double conv_element(const Specimen& specimen, const op::Conv& conv, const Shape& position) {
  const Shape& x = specimen.inputs[0].shape;
  const Shape& weights = specimen.inputs[1].shape;
  const size_t channel_axis = x.size() - 1;
  const Shape window(weights.begin() + 1, weights.end() - 1);
  const Shape pads = evaluate(conv.pads_begin, specimen.options.typical_sizes);
  const int64_t filter = position.back();

  double sum = 0;
  Shape tap(window.size());
  for (bool more = element_count(window) > 0; more; more = ingot::advance(tap, window)) {
    std::optional<int64_t> pixel = reference::pixel_under_tap(conv, pads, x, position, tap);
    if (!pixel) continue;
    Shape in_x(x.size());
    in_x.back() = filter / (weights[0] / conv.groups) * weights.back();
    for (size_t axis = channel_axis; axis-- > 0; *pixel /= x[axis]) in_x[axis] = *pixel % x[axis];
    Shape in_weights(weights.size());
    in_weights[0] = filter;
    std::ranges::copy(tap, in_weights.begin() + 1);
    sum += dot(specimen, line_through(specimen, 0, in_x, channel_axis),
               line_through(specimen, 1, in_weights, channel_axis), weights.back());
  }
  return finished(specimen, conv.epilogue, position, sum);
}

std::vector<double> attention_elements(const Specimen& specimen, const op::Attention& attention, const Shape& first,
                                       int64_t count) {
  const int64_t batch = first[0];
  const int64_t head = first[1];
  const int64_t query = first[2];
  const Shape& keys = specimen.inputs[1].shape;
  const int64_t key_head = head / (specimen.inputs[0].shape[1] / keys[1]);

  const Line q = line_through(specimen, 0, {batch, head, query, 0}, 3);
  std::vector<double> weights(attention.causal ? std::min(keys[2], query + 1) : keys[2]);
  for (int64_t key = 0; key < std::ssize(weights); ++key) {
    weights[key] = attention.scale * dot(specimen, q, line_through(specimen, 1, {batch, key_head, key, 0}, 3), keys[3]);
    if (!attention.has_bias) continue;
    const Layout& bias = specimen.inputs[3];
    const int64_t offset = bias.offset_of({batch % bias.shape[0], head, query, key});
    weights[key] = attention.biased(weights[key], specimen.input_at(3, offset));
  }
  reference::weigh_scores(weights);

  std::vector<double> elements(count);
  for (int64_t at = 0; at < count; ++at) {
    const Line v = line_through(specimen, 2, {batch, key_head, 0, first[3] + at}, 2);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      elements[at] += weights[key] * specimen.input_at(2, v.offset + key * v.stride);
    }
  }
  return elements;
}

}  // namespace

std::vector<double> expected_elements(const Specimen& specimen, const Shape& first, int64_t count) {
  const Work& work = specimen.step.work;
  if (const auto* attention = std::get_if<op::Attention>(&work))
    return attention_elements(specimen, *attention, first, count);
  const auto* conv = std::get_if<op::Conv>(&work);
  std::vector<double> elements;
  for (Shape position = first; std::ssize(elements) < count; ++position.back()) {
    elements.push_back(conv != nullptr ? conv_element(specimen, *conv, position)
                                       : matmul_element(specimen, std::get<op::MatMul>(work), position));
  }
  return elements;
}

}  // namespace ingot::worker
