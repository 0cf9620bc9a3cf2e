#include "passes/weight_gain.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/match.h"
#include "passes/measures.h"

namespace ingot::passes {
namespace {

constexpr double most_terms = 1 << 16;
/// In times the usual channel.
constexpr double strongest_unmeasured_channel = 3;
/// Weights whose mean is this share of their root mean square have one sign, or nearly.
constexpr double one_signed_mean = 0.7;

const Tensor* stored_floats(Value value) {
  const auto* constant = value.as<op::Constant>();
  return constant != nullptr && value.element() == DataType::float32 ? &constant->value : nullptr;
}

/// The channels take turns, each with a `run` of elements.
Gain measure(const Tensor& floats, int64_t channels, int64_t run) {
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  const float* element = floats.data<float>();
  for (const float* end = element + floats.element_count(); element != end;) {
    for (int64_t channel = 0; channel < channels; ++channel, element += run) {
      sums[channel] += std::reduce(element, element + run, 0.0);
      squares[channel] +=
          std::transform_reduce(element, element + run, 0.0, std::plus(), [](double x) { return x * x; });
    }
  }
  const double terms = static_cast<double>(floats.element_count()) / static_cast<double>(channels);
  Gain gain = {0, 0};
  double all_squares = 0;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double sum = std::abs(sums[channel]);
    const bool is_summing = sum >= one_signed_mean * std::sqrt(squares[channel] * terms);
    const double own = std::max(is_summing ? sum : 0, std::sqrt(squares[channel]));
    if (is_summing) gain.summing = std::max(gain.summing, own);
    gain.largest = std::max(gain.largest, own);
    all_squares += own * own;
  }
  gain.usual = std::sqrt(all_squares / static_cast<double>(channels));
  return std::isfinite(all_squares) ? gain : Gain{};
}

/// The root mean square of weights whose channels cannot be measured.
double usual_weight(Value weights, const Magnitudes& estimates) {
  Value source = before_movement(weights);
  if (source.is(Function::cast)) source = before_movement(source.input(0));
  if (const Tensor* floats = stored_floats(source)) return root_mean_square(*floats);
  const double usual = estimates[weights].magnitude / peak_of_weights;
  // Quantised blocks: the largest scale may stand far above the others.
  const bool is_scaled = source.is(Function::mul) || source.as<op::Dequantize>();
  const Tensor* scales = is_scaled ? stored_floats(before_movement(source.input(1))) : nullptr;
  return scales != nullptr && usual > 0 ? usual * root_mean_square(*scales) / largest_element(*scales) : usual;
}

}  // namespace

double terms_in(const Product& layer) {
  Axes summed(layer.conv() ? layer.weights.rank() - 1 : 1);
  std::iota(summed.begin(), summed.end(), layer.conv() ? 1 : layer.depth_axis());
  return std::min(most_elements(layer.weights.shape(), summed), most_terms);
}

Gain gain_of(const Product& layer, Value weights, const Magnitudes& estimates) {
  const bool is_left = weights != layer.weights;
  const bool is_transposed = !layer.conv() && weights.rank() == 2 && as_transpose(weights) == Axes{1, 0};
  const Tensor* floats = stored_floats(is_transposed ? weights.input(0) : weights);
  if (floats != nullptr && floats->element_count() > 0) {
    const Shape& shape = floats->shape();
    const int64_t count = floats->element_count();
    if (layer.conv() && !is_left) return measure(*floats, shape[0], count / shape[0]);
    if (!layer.conv() && is_left != is_transposed) return measure(*floats, count / shape.back(), shape.back());
    if (!layer.conv() && shape.size() == 2) return measure(*floats, shape.back(), 1);
  }
  const double usual = usual_weight(weights, estimates) * std::sqrt(terms_in(layer));
  return {usual, usual * strongest_unmeasured_channel};
}

}  // namespace ingot::passes
