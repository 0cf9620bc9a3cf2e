#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/data_type.h"
#include "passes/magnitudes.h"
#include "passes/match.h"
#include "passes/weight_gain.h"

// The estimates of convolutions and matrix products.

namespace ingot::passes {
namespace {

/// A batch normalisation inflates the weights that it is folded into, by up to this much more than they amplify.
constexpr double folded_norm_allowance = 4;
/// A window over one channel mostly takes differences of neighbours, which cancel unless it is stronger than this.
constexpr double most_cancelled_gain = largest_float16 / ordinary_magnitude;

bool is_depthwise(const Product& layer) {
  return layer.conv() && layer.conv()->groups > 1 && layer.weights.shape().back() == 1;
}

/// A rectifier halves the mean square.
double gain_of_activation(const Product& layer) {
  return layer.activation() == Activation{} ? 1 : 1 / std::numbers::sqrt2;
}

/// Of a layer with no normalisation just before it.
double magnitude_of_plain(const Product& layer, double x, Gain gain, bool may_hold_norm) {
  if (is_depthwise(layer) && gain.usual <= most_cancelled_gain && (may_hold_norm || gain.summing == 0)) {
    gain.usual = gain.largest = std::min(gain.usual, 1.0);
  }
  const double peak = x * (may_hold_norm ? gain.usual : gain.largest);
  if (peak > largest_float16) return peak;
  if (may_hold_norm) return peak / folded_norm_allowance;
  return x * std::max(gain.usual * gain_of_activation(layer), gain.summing);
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
  const Gain gain = gain_of(layer, weights, *this);
  const double quiet = std::min(x.quiet_magnitude * gain.largest * gain_of_activation(layer), 1.0);
  // A transformer's outliers line up with its strongest channels, for the two layers of a block.
  if (x.footing == Footing::normalized) return {x.magnitude * gain.largest, Footing::one_layer_on, quiet};
  if (x.footing == Footing::one_layer_on) return {x.magnitude * gain.largest, Footing::two_layers_on, quiet};
  const bool may_hold_norm = layer.conv() && layer.bias && (*this)[layer.bias].magnitude > 0;
  const double magnitude = magnitude_of_plain(layer, x.magnitude, gain, may_hold_norm);
  return {std::max(magnitude, ordinary_magnitude), Footing::layer, quiet};
}

Estimate Magnitudes::estimate_quantized(const Product& layer) const {
  // The scales make each channel's largest weight the highest of its type.
  const auto highest = [](Value bytes) { return is_byte(bytes.element()) ? highest_of(bytes.element()).real() : 1; };
  const double sums = highest(layer.x) * highest(layer.weights) / peak_of_weights * std::sqrt(terms_in(layer));
  return {std::max(sums * (*this)[layer.scales].magnitude, ordinary_magnitude)};
}

Estimate Magnitudes::estimate_contraction(const Product& layer) const {
  const Estimate& left = (*this)[layer.x];
  const Estimate& right = (*this)[layer.weights];
  const Estimate term = product_of(left, right);
  const int depth = layer.x.rank() - 1;
  if (!layer.conv() &&
      (is_share_along(Element::of(layer.x), depth) || is_share_along(Element::of(layer.weights), layer.depth_axis()))) {
    return term;
  }
  // Squares, as on the diagonal of a Gram matrix, do not cancel. Nor does the mean of what positive factors weigh.
  const int positive = int{non_negative_.contains(layer.x)} + int{non_negative_.contains(layer.weights)};
  const bool adds_up = positive == 2 || kinship_.are_kin(layer.x, layer.weights);
  const double terms = terms_in(layer);
  const double steady = adds_up && !is_derived(term.footing) ? terms
                        : adds_up || positive == 1           ? terms / standardized_magnitude
                                                             : 0;
  return {term.magnitude * std::max(steady, std::sqrt(terms)), term.footing, term.quiet_magnitude};
}

}  // namespace ingot::passes
