#include "tune/worker/test_problem.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/data_type.h"
#include "base/shape.h"
#include "reference/arithmetic.h"

namespace ingot::worker {
namespace {

Layout layout_of(const View& view, const Sizes& sizes) {
  Layout layout = {view.element, evaluate(view.shape, sizes), evaluate(view.strides, sizes)};
  layout.misalignment = evaluate(view.offset, sizes) * size_of(view.element) % 256;
  if (element_count(layout.shape) == 0) return layout;
  Shape last = layout.shape;
  for (int64_t& coordinate : last) --coordinate;
  layout.span = layout.offset_of(last) + 1;
  return layout;
}

/// The bound on an input's values. Values that are uniform in [-1, 1) have a variance of a third.
double amplitude_of(const Specimen& specimen, int input) {
  const auto root = [](int64_t terms) { return std::sqrt(static_cast<double>(std::max<int64_t>(terms, 1))); };
  if (const auto* attention = std::get_if<op::Attention>(&specimen.step.work)) {
    // Scores with a deviation of 2: a few keys matter, so a wrong one shows.
    const double gain = std::abs(attention->scale) * root(specimen.inputs[0].shape.back());
    return input < 2 ? std::sqrt(6 / std::clamp(gain, 1e-2, 1e2)) : 1;
  }
  if (input != 1) return 1;
  const Shape& weights = specimen.inputs[1].shape;
  const bool is_conv = std::holds_alternative<op::Conv>(specimen.step.work);
  return 3 / root(is_conv ? element_count({weights.begin() + 1, weights.end()}) : weights[1]);
}

std::vector<double> uniform_values(int seed) {
  std::mt19937_64 random(seed);
  std::vector<double> values(Specimen::period);
  for (double& value : values) value = static_cast<double>(random() >> 11) * 0x1p-52 - 1;
  return values;
}

Tensor block_of(DataType element, const std::vector<double>& values) {
  Tensor block(element, {Specimen::period});
  reference::store_reals(block, 0, values);
  return block;
}

/// Operands that use the whole of their type, with scales that bring the results to about 1.
Tensor quantized_block(const Specimen& specimen, const Epilogue& epilogue, int input) {
  const auto reach = [&](int operand) { return size_of(specimen.inputs[operand].element) == 1 ? 127.0 : 1.0; };
  const DataType element = specimen.inputs[input].element;
  std::vector<double> values = uniform_values(input);
  for (double& value : values) {
    if (input == Epilogue::scales_input) {
      value = (1 + value / 4) * amplitude_of(specimen, 1) / (reach(0) * reach(1));
    } else if (!epilogue.is_vector_input(input)) {
      value = reach(input) * (is_unsigned(element) ? value + 1 : value);
    }
  }
  if (input == Epilogue::quant_params_input) {
    const DataType residual = specimen.inputs.back().element;
    values[Epilogue::residual_scale] = 1 / reach(static_cast<int>(specimen.inputs.size()) - 1);
    values[Epilogue::residual_zero] = is_unsigned(residual) ? 120 : 0;
    values[Epilogue::result_scale] = size_of(epilogue.result) == 1 ? 1 / Specimen::steps_per_unit : 1;
    values[Epilogue::result_zero] = is_unsigned(epilogue.result) ? 100 : is_integer(epilogue.result) ? -3 : 0;
  }
  return block_of(element, values);
}

/// Other steps get positive floats, which every function takes, and the subscripts 0 and 1.
Tensor random_block(const Specimen& specimen, int input) {
  const DataType element = specimen.inputs[input].element;
  const double amplitude = specimen.is_product() ? amplitude_of(specimen, input) : 0.5;
  const double middle = specimen.is_product() ? 0 : 0.75;
  std::vector<double> values = uniform_values(input);
  for (double& value : values) value = is_float(element) ? middle + amplitude * value : std::floor(value + 1);
  return block_of(element, values);
}

}  // namespace

int64_t Layout::offset_of(const Shape& position) const {
  return std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0});
}

Specimen::Specimen(LoneStep lone) : step(std::move(lone.step)), options(std::move(lone.options)) {
  for (const View& view : step.inputs) inputs.push_back(layout_of(view, options.typical_sizes));
  for (const View& view : step.outputs) outputs.push_back(layout_of(view, options.typical_sizes));
  for (int input = 0; input < std::ssize(inputs); ++input) {
    blocks.push_back(is_quantized(step) ? quantized_block(*this, epilogue_of(step), input)
                                        : random_block(*this, input));
    reference::load_reals(blocks.back(), 0, values.emplace_back(period));
  }
}

bool Specimen::is_product() const {
  return std::holds_alternative<op::MatMul>(step.work) || std::holds_alternative<op::Conv>(step.work) ||
         std::holds_alternative<op::Attention>(step.work);
}

}  // namespace ingot::worker
