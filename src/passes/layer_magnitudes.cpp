#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/data_type.h"
#include "passes/magnitudes.h"
#include "passes/match.h"
#include "passes/measures.h"

// The estimates of convolutions and matrix products.

namespace ingot::passes {
namespace {

/// Trained weights match their inputs, so a layer's true gain may lie this far from what they suggest.
constexpr double gain_allowance = 4;
/// A window over one channel mostly takes differences of neighbours, which cancel unless it is stronger than this.
constexpr double most_cancelled_gain = largest_float16 / ordinary_magnitude;
/// A sum of unbounded length is taken to have this many terms.
constexpr double most_terms = 1 << 16;

double terms_in(const Product& layer) {
  Axes summed(layer.conv() ? layer.weights.rank() - 1 : 1);
  std::iota(summed.begin(), summed.end(), layer.conv() ? 1 : layer.depth_axis());
  return most_elements(layer.weights.shape(), summed);
}

/// `weights` is either operand.
std::optional<Gain> measure_gain(const Product& layer, Value weights) {
  const bool is_transposed = !layer.conv() && weights.rank() == 2 && as_transpose(weights);
  const Value stored = before_movement(weights);
  const auto* constant = stored.as<op::Constant>();
  if (constant == nullptr || stored.element() != DataType::float32) return std::nullopt;
  if (weights == layer.weights && (stored == weights || is_transposed)) {
    const int64_t channels = weights.shape()[layer.channel_axis()].offset();
    return gain_of(constant->value, channels, layer.conv() || is_transposed ? std::llround(terms_in(layer)) : 1);
  }
  // Its channels cannot be told apart, so it is measured as one.
  const int64_t count = constant->value.element_count();
  Gain gain = gain_of(constant->value, 1, count);
  const double share = std::min(terms_in(layer), most_terms) / static_cast<double>(std::max<int64_t>(count, 1));
  gain.largest = gain.usual *= gain.adds_up ? share : std::sqrt(share);
  return gain;
}

/// Whether its rows add up to at most 1, as a softmax's do, masked or not.
bool holds_shares(Value value, int depth = 0) {
  constexpr int deepest_search = 3;
  value = before_movement(value);
  if (value.as<op::Softmax>()) return true;
  const bool may_mask = value.is(Function::select) || value.is(Function::mul) || value.is(Function::cast);
  return may_mask && depth < deepest_search &&
         std::ranges::any_of(value.node().inputs, [&](Value input) { return holds_shares(input, depth + 1); });
}

Estimate activated(Estimate sums, const Activation& activation) {
  using enum Activation::Kind;
  if (activation.kind == sigmoid) return {1, Footing::bounded};
  const double limit = activation.kind == tanh ? 1 : std::max(std::abs(activation.alpha), std::abs(activation.beta));
  if ((activation.kind == tanh || activation.kind == clip) && limit < sums.magnitude) {
    return {limit, Footing::bounded, sums.quiet_magnitude};
  }
  if (activation.kind == leaky_relu) sums.magnitude *= std::max(limit, 1.0);
  return sums;
}

}  // namespace

Estimate Magnitudes::estimate_layer(Value value) const {
  const Product layer = *Product::of(value);
  const Epilogue& epilogue = *epilogue_in(value.node().op);
  Estimate result = of_sums(layer);
  if (epilogue.residual == Epilogue::Residual::before_activation) result = sum_of(result, (*this)[layer.residual]);
  result = activated(result, epilogue.activation);
  return epilogue.residual == Epilogue::Residual::after_activation ? sum_of(result, (*this)[layer.residual]) : result;
}

Estimate Magnitudes::of_sums(const Product& layer) const {
  const auto is_constant = [&](Value operand) { return (*this)[operand].footing == Footing::constant; };
  const Estimate sums = layer.scales                 ? estimate_quantized(layer)
                        : is_constant(layer.weights) ? estimate_weighted(layer, (*this)[layer.x], layer.weights)
                        : is_constant(layer.x)       ? estimate_weighted(layer, (*this)[layer.weights], layer.x)
                                                     : estimate_contraction(layer);
  return layer.bias ? sum_of(sums, (*this)[layer.bias]) : sums;
}

Estimate Magnitudes::estimate_weighted(const Product& layer, const Estimate& x, Value weights) const {
  const std::optional<Gain> measured = measure_gain(layer, weights);
  const double assumed = suits_float16((*this)[weights]) ? 1 : (*this)[weights].magnitude;
  const Gain gain = measured.value_or(Gain{assumed, assumed});
  const double quiet = std::min(x.quiet_magnitude * gain.largest * gain_allowance, 1.0);

  // A transformer's outliers line up with its strongest channels, for the two layers of a block.
  if (measured && x.footing == Footing::normalized) return {x.magnitude * gain.largest, Footing::one_layer_on, quiet};
  if (measured && x.footing == Footing::one_layer_on)
    return {x.magnitude * gain.largest, Footing::two_layers_on, quiet};

  const bool is_depthwise = layer.conv() && layer.conv()->groups > 1 && layer.weights.shape().back() == 1;
  const bool cancels = is_depthwise && !gain.adds_up && gain.usual <= most_cancelled_gain;
  const double grown = x.magnitude * (cancels ? std::min(gain.usual, 1.0) : gain.usual);
  if (grown > largest_float16 || gain.adds_up) return {std::max(grown, ordinary_magnitude), Footing::layer, quiet};
  // A batch normalisation inflates the weights that it is folded into, and a rectifier halves the variance.
  const bool may_hold_norm = layer.conv() && layer.bias && (*this)[layer.bias].magnitude > 0;
  const double allowance = may_hold_norm                        ? gain_allowance
                           : layer.activation() == Activation{} ? 1
                                                                : std::numbers::sqrt2;
  return {std::max(grown / allowance, ordinary_magnitude), Footing::layer, quiet};
}

Estimate Magnitudes::estimate_quantized(const Product& layer) const {
  // The scales make each channel's largest weight the highest of its type, and a usual one about a quarter of that.
  const auto highest = [](Value bytes) { return is_byte(bytes.element()) ? highest_of(bytes.element()).real() : 1; };
  const double sums = highest(layer.x) * highest(layer.weights) / 4 * std::sqrt(std::min(terms_in(layer), most_terms));
  return {std::max(sums * (*this)[layer.scales].magnitude, ordinary_magnitude)};
}

Estimate Magnitudes::estimate_contraction(const Product& layer) const {
  const Estimate& left = (*this)[layer.x];
  const Estimate& right = (*this)[layer.weights];
  const Estimate term = product_of(left, right);
  if (holds_shares(layer.x) || holds_shares(layer.weights)) return term;
  const double terms = std::min(terms_in(layer), most_terms);
  // Squares, as on the diagonal of a Gram matrix, do not cancel.
  const bool adds_up =
      !is_derived(term.footing) && (kinship_.are_kin(layer.x, layer.weights) ||
                                    (non_negative_.contains(layer.x) && non_negative_.contains(layer.weights)));
  return {term.magnitude * (adds_up ? terms : std::sqrt(terms)), term.footing, term.quiet_magnitude};
}

}  // namespace ingot::passes
