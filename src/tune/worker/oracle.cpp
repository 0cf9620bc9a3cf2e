#include "tune/worker/oracle.h"

#include <algorithm>

#include "base/shape.h"
#include "kernel/evaluate.h"
#include "kernel/walk.h"
#include "plan/fragments.h"
#include "reference/arithmetic.h"
#include "reference/contractions.h"

namespace ingot::worker {
namespace {

/// Elements of an input along one axis.
struct Line {
  int input = 0;
  int64_t offset = 0;
  int64_t stride = 0;
};

Line line_through(const TestProblem& problem, int input, const Shape& position, size_t axis) {
  return {input, problem.inputs[input].offset_of(position), problem.inputs[input].strides[axis]};
}

double dot(const TestProblem& problem, const Line& a, const Line& b, int64_t length) {
  double sum = 0;
  for (int64_t at = 0; at < length; ++at) {
    sum += problem.input_at(a.input, a.offset + at * a.stride) * problem.input_at(b.input, b.offset + at * b.stride);
  }
  return sum;
}

double finished(const TestProblem& problem, const Epilogue& epilogue, const Shape& position, double sum) {
  return reference::apply_epilogue(epilogue, sum, position.back(), [&](int input, int64_t at) {
    return problem.input_at(input, epilogue.is_vector_input(input) ? at : problem.inputs[input].offset_of(position));
  });
}

double matmul_element(const TestProblem& problem, const op::MatMul& matmul, const Shape& position) {
  const Line row = line_through(problem, 0, {position[0], position[1], 0}, 2);
  const Line column = line_through(problem, 1, {position[0], 0, position[2]}, 1);
  return finished(problem, matmul.epilogue, position, dot(problem, row, column, problem.inputs[0].shape[2]));
}

double conv_element(const TestProblem& problem, const op::Conv& conv, const Shape& position) {
  const Shape& x = problem.inputs[0].shape;
  const Shape& weights = problem.inputs[1].shape;
  const size_t channel_axis = x.size() - 1;
  const Shape window(weights.begin() + 1, weights.end() - 1);
  const Shape pads = evaluate(conv.pads_begin, problem.options.typical_sizes);
  const int64_t filter = position.back();

  double sum = 0;
  Shape tap(window.size());
  for (bool more = element_count(window) > 0; more; more = ingot::advance(tap, window)) {
    std::optional<int64_t> pixel = reference::input_pixel_of_tap(conv, pads, x, position, tap);
    if (!pixel) continue;
    Shape in_x(x.size());
    in_x.back() = filter / (weights[0] / conv.groups) * weights.back();
    for (size_t axis = channel_axis; axis-- > 0; *pixel /= x[axis]) in_x[axis] = *pixel % x[axis];
    Shape in_weights(weights.size());
    in_weights[0] = filter;
    std::ranges::copy(tap, in_weights.begin() + 1);
    sum += dot(problem, line_through(problem, 0, in_x, channel_axis),
               line_through(problem, 1, in_weights, channel_axis), weights.back());
  }
  return finished(problem, conv.epilogue, position, sum);
}

/// The bias of one query, for each key.
std::vector<double> bias_row(const TestProblem& problem, int64_t batch, int64_t head, int64_t query) {
  const Sizes& sizes = problem.options.typical_sizes;
  std::vector<double> row(problem.inputs[1].shape[2]);
  if (!problem.step.fragment) {
    const Line line = line_through(problem, 3, {batch % problem.inputs[3].shape[0], head, query, 0}, 3);
    for (size_t key = 0; key < row.size(); ++key) row[key] = problem.input_at(3, line.offset + key * line.stride);
    return row;
  }
  const int64_t period = evaluate(problem.step.fragment->rows[0], sizes);
  const kernel::Kernel kernel = bias_kernel(problem.step, {batch % period, head, query});
  Tensor result(kernel.body.back().type, {std::ssize(row)});
  kernel::evaluate(kernel, sizes, problem.fragment_inputs, {&result, 1});
  reference::load_reals(result, 0, row);
  return row;
}

std::vector<double> attention_elements(const TestProblem& problem, const op::Attention& attention, const Shape& first,
                                       int64_t count) {
  const int64_t batch = first[0];
  const int64_t head = first[1];
  const int64_t query = first[2];
  const Shape& keys = problem.inputs[1].shape;
  const int64_t key_head = head / (problem.inputs[0].shape[1] / keys[1]);

  const Line q = line_through(problem, 0, {batch, head, query, 0}, 3);
  const std::vector<double> bias = attention.has_bias ? bias_row(problem, batch, head, query) : std::vector<double>();
  std::vector<double> weights(attention.causal ? std::min(keys[2], query + 1) : keys[2]);
  for (int64_t key = 0; key < std::ssize(weights); ++key) {
    weights[key] = attention.scale * dot(problem, q, line_through(problem, 1, {batch, key_head, key, 0}, 3), keys[3]);
    if (attention.has_bias) weights[key] = attention.biased(weights[key], bias[key]);
  }
  reference::attention_softmax(weights);

  std::vector<double> elements(count);
  for (int64_t at = 0; at < count; ++at) {
    const Line v = line_through(problem, 2, {batch, key_head, 0, first[3] + at}, 2);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      elements[at] += weights[key] * problem.input_at(2, v.offset + key * v.stride);
    }
  }
  return elements;
}

}  // namespace

std::vector<double> expected_elements(const TestProblem& problem, const Shape& first, int64_t count) {
  const Work& work = problem.step.work;
  if (const auto* attention = std::get_if<op::Attention>(&work)) {
    return attention_elements(problem, *attention, first, count);
  }
  const auto* conv = std::get_if<op::Conv>(&work);
  std::vector<double> elements;
  for (Shape position = first; std::ssize(elements) < count; ++position.back()) {
    elements.push_back(conv != nullptr ? conv_element(problem, *conv, position)
                                       : matmul_element(problem, std::get<op::MatMul>(work), position));
  }
  return elements;
}

std::vector<TailStore> expected_tail_stores(const TestProblem& problem, int64_t result_offset,
                                            const std::vector<double>& results) {
  const Sizes& sizes = problem.options.typical_sizes;
  const Dims& rows = problem.step.fragment->rows;
  const int64_t groups = rows[1].offset(), group = result_offset / tail_columns;
  const Expr lane = Expr::index(0, rows[2]);
  const Position position = {group / groups, group % groups, lane};
  kernel::Kernel kernel =
      kernel::map_expressions(*problem.step.fragment, [&](const Expr& e) { return at_position(e, position); });
  kernel.rows = {rows[2]};

  std::vector<Tensor> inputs = problem.fragment_inputs;
  reference::store_reals(inputs.emplace_back(problem.outputs[0].element, Shape{tail_columns}), 0, results);
  // Each store gets a small tensor of its own.
  std::vector<TailStore> stores;
  std::vector<Tensor> outputs;
  for (kernel::Instruction& instruction : kernel.body) {
    auto* load = std::get_if<kernel::Load>(&instruction.what);
    if (load != nullptr && load->input == problem.inputs.size()) load->offset = load->offset - result_offset;
    auto* store = std::get_if<kernel::Store>(&instruction.what);
    if (store == nullptr) continue;
    stores.push_back({store->output, evaluate(store->offset - lane, sizes), std::vector<double>(rows[2].offset())});
    *store = {static_cast<int>(outputs.size()), lane, store->value};
    outputs.emplace_back(instruction.type, Shape{rows[2].offset()});
  }
  kernel::evaluate(kernel, sizes, inputs, outputs);
  for (size_t i = 0; i < stores.size(); ++i) reference::load_reals(outputs[i], 0, stores[i].values);
  return stores;
}

}  // namespace ingot::worker
