#include "tune/worker/test_problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/data_type.h"
#include "base/shape.h"
#include "plan/fragments.h"
#include "plan/joint.h"
#include "reference/arithmetic.h"

namespace ingot::worker {
namespace {

ConcreteView concrete_view(const View& view, const Sizes& sizes) {
  ConcreteView concrete = {view.element, evaluate(view.shape, sizes), evaluate(view.strides, sizes)};
  concrete.misalignment = evaluate(view.offset, sizes) * size_of(view.element) % 256;
  if (element_count(concrete.shape) == 0) return concrete;
  Shape last = concrete.shape;
  for (int64_t& coordinate : last) --coordinate;
  concrete.span = concrete.offset_of(last) + 1;
  return concrete;
}

/// The bound on an input's values. Values that are uniform in [-1, 1) have a variance of a third.
double amplitude_of(const TestProblem& problem, int input) {
  const auto root = [](int64_t terms) { return std::sqrt(static_cast<double>(std::max<int64_t>(terms, 1))); };
  if (const auto* attention = std::get_if<op::Attention>(&problem.step.work)) {
    // Scores with a deviation of 2: a few keys matter, so a wrong one shows.
    const double gain = std::abs(attention->scale) * root(problem.inputs[0].shape.back());
    return input < 2 ? std::sqrt(6 / std::clamp(gain, 1e-2, 1e2)) : 1;
  }
  if (input != 1) return 1;
  const Shape& weights = problem.inputs[1].shape;
  const bool is_conv = std::holds_alternative<op::Conv>(problem.step.work);
  return 3 / root(is_conv ? element_count({weights.begin() + 1, weights.end()}) : weights[1]);
}

std::vector<double> uniform_values(int seed) {
  std::mt19937_64 random(seed);
  std::vector<double> values(TestProblem::period);
  for (double& value : values) value = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
  return values;
}

Tensor block_of(DataType element, const std::vector<double>& values) {
  Tensor block(element, {TestProblem::period});
  reference::store_reals(block, 0, values);
  return block;
}

/// Operands that use the whole of their type, with scales that bring the results to about 1.
Tensor quantized_block(const TestProblem& problem, const Epilogue& epilogue, int input) {
  const auto reach = [&](int operand) { return size_of(problem.inputs[operand].element) == 1 ? 127.0 : 1.0; };
  const DataType element = problem.inputs[input].element;
  std::vector<double> values = uniform_values(input);
  for (double& value : values) {
    if (input == Epilogue::scales_input) {
      value = (1 + value / 4) * amplitude_of(problem, 1) / (reach(0) * reach(1));
    } else if (!epilogue.is_vector_input(input)) {
      value = reach(input) * (is_unsigned(element) ? value + 1 : value);
    }
  }
  if (input == Epilogue::quant_params_input) {
    const DataType residual = problem.inputs.back().element;
    values[Epilogue::residual_scale] = 1 / reach(static_cast<int>(problem.inputs.size()) - 1);
    values[Epilogue::residual_zero] = is_unsigned(residual) ? 120 : 0;
    values[Epilogue::result_scale] = size_of(epilogue.result) == 1 ? 1 / TestProblem::steps_per_unit : 1;
    values[Epilogue::result_zero] = is_unsigned(epilogue.result) ? 100 : is_integer(epilogue.result) ? -3 : 0;
  }
  return block_of(element, values);
}

/// Other steps get positive floats, which every function takes, and the subscripts 0 and 1.
Tensor random_block(const TestProblem& problem, int input) {
  const DataType element = problem.inputs[input].element;
  const double amplitude = problem.is_heavy() ? amplitude_of(problem, input) : 0.5;
  const double middle = problem.is_heavy() ? 0 : 0.75;
  std::vector<double> values = uniform_values(input);
  // A padding mask keeps nearly every key. Any integers that a heavy step reads are taken for one.
  constexpr double padding = 0.002;
  const bool is_additive_mask = input == 3 && std::holds_alternative<op::Attention>(problem.step.work) &&
                                !problem.step.fragment && is_padding_mask(problem.step.inputs[3]);
  for (double& value : values) {
    const bool is_one = value + 1 >= (problem.is_heavy() ? padding : 1);
    if (!is_float(element)) {
      value = is_one ? 1 : 0;
    } else if (is_additive_mask) {
      value = is_one ? 0 : -4;
    } else {
      value = middle + amplitude * value;
    }
  }
  return block_of(element, values);
}

std::vector<Tensor> whole_fragment_inputs(const TestProblem& problem) {
  std::vector<Tensor> inputs = problem.blocks;
  for (const kernel::Instruction& instruction : problem.step.fragment->body) {
    const auto* load = std::get_if<kernel::Load>(&instruction.what);
    if (load == nullptr || load->input == inputs.size()) continue;
    const int64_t span = problem.inputs[load->input].span;
    Tensor& whole = inputs[load->input] = Tensor(instruction.type, {span});
    for (int64_t first = 0; first < span; first += TestProblem::period) {
      const std::span values = problem.values[load->input];
      reference::store_reals(whole, first, values.first(std::min(TestProblem::period, span - first)));
    }
  }
  return inputs;
}

}  // namespace

int64_t ConcreteView::offset_of(const Shape& position) const {
  return std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
}

TestProblem::TestProblem(LoneStep lone) : step(std::move(lone.step)), options(std::move(lone.options)) {
  for (const View& view : step.inputs) inputs.push_back(concrete_view(view, options.typical_sizes));
  for (const View& view : step.outputs) outputs.push_back(concrete_view(view, options.typical_sizes));
  if (std::holds_alternative<Joint>(step.work)) {
    // Its inputs are those of its parts, in order, but for what they pass on.
    for (const Step& part : parts_of(step)) {
      const TestProblem alone({part, options});
      for (size_t input = 0; input < part.inputs.size(); ++input) {
        if (part.inputs[input].buffer < std::ssize(inputs)) blocks.push_back(alone.blocks[input]);
      }
    }
    return;
  }
  for (int input = 0; input < std::ssize(inputs); ++input) {
    blocks.push_back(is_quantized(step) ? quantized_block(*this, epilogue_of(step), input)
                                        : random_block(*this, input));
    reference::load_reals(blocks.back(), 0, values.emplace_back(period));
  }
  if (step.fragment) fragment_inputs = whole_fragment_inputs(*this);
}

bool TestProblem::is_heavy() const {
  return std::holds_alternative<op::MatMul>(step.work) || std::holds_alternative<op::Conv>(step.work) ||
         std::holds_alternative<op::Attention>(step.work);
}

}  // namespace ingot::worker
