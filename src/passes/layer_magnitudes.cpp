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

/// A channel that is this many times as loud as the usual one sets the size of what follows.
constexpr double loud_channel = 4;
/// Trained weights keep the size of noise, and those of a Fourier transform or a template do not.
constexpr double gain_of_filter = 4;
/// A window over one channel mostly takes differences of neighbours, which cancel unless it is stronger than this.
constexpr double most_cancelled_gain = largest_float16 / ordinary_magnitude;

/// A rectifier halves the mean square.
double gain_of_activation(const Product& layer) {
  return layer.activation() == Activation{} ? 1 : 1 / std::numbers::sqrt2;
}

/// Of a layer with no normalisation just before it.
double magnitude_of_plain(const Product& layer, double x, Gain gain, bool may_hold_norm) {
  if (layer.is_depthwise() && gain.usual <= most_cancelled_gain && !gain.all_sum) {
    const double kept = std::min(gain.usual, 1.0);
    gain = {kept, kept};
  }
  const double peak = x * (may_hold_norm ? gain.usual : gain.largest);
  if (peak > largest_float16) return peak;
  if (may_hold_norm) return gain.all_sum ? peak : peak / batch_norm_allowance;
  if (gain.largest > gain.usual * loud_channel) return peak;
  return x * std::max(gain.usual * gain_of_activation(layer), gain.summing);
}

Estimate activated(Estimate sums, const Activation& activation) {
  switch (activation.kind) {
    case Activation::Kind::sigmoid: return {1, Footing::bounded};
    case Activation::Kind::tanh: return clamped(sums, -1, 1);
    case Activation::Kind::clip: return clamped(sums, activation.alpha, activation.beta);
    case Activation::Kind::leaky_relu: return either(sums, times(sums, std::abs(activation.alpha)));
    default: return sums;
  }
}

}  // namespace

Estimate Magnitudes::estimate_layer(Value value) const {
  const Product layer = *Product::of(value);
  const Epilogue& epilogue = *epilogue_in(value.node().op);
  Estimate result = of_sums(value);
  if (epilogue.residual == Epilogue::Residual::before_activation) result = sum_of(result, (*this)[layer.residual]);
  result = activated(result, epilogue.activation);
  return epilogue.residual == Epilogue::Residual::after_activation ? sum_of(result, (*this)[layer.residual]) : result;
}

Estimate Magnitudes::of_sums(Value value) const {
  const Product layer = *Product::of(value);
  const Estimate sums = [&] {
    if (layer.scales) return estimate_quantized(layer);
    if (is_constant(layer.weights)) return estimate_weighted(layer, (*this)[layer.x], layer.weights);
    if (is_constant(layer.x)) return estimate_weighted(layer, (*this)[layer.weights], layer.x);
    return estimate_contraction(layer);
  }();
  return layer.bias ? sum_of(sums, (*this)[layer.bias]) : sums;
}

Estimate Magnitudes::estimate_weighted(const Product& layer, const Estimate& x, Value weights) const {
  const Gain gain = gain_of(layer, weights, *this);
  const double quiet = std::min(x.quiet_magnitude * gain.largest * gain_of_activation(layer), 1.0);
  // A transformer's outliers line up with its strongest channels, for the two layers of a block.
  if (x.footing == Footing::normalized) return {x.magnitude * gain.largest, Footing::one_layer_on, quiet};
  if (x.footing == Footing::one_layer_on) return {x.magnitude * gain.largest, Footing::two_layers_on, quiet};
  const bool may_hold_norm = layer.conv() && layer.bias && (*this)[layer.bias].magnitude > 0;
  // An input, unlike an activation, may well be the very tone or edge that a filter is made to find.
  const bool is_filter_bank = x.footing == Footing::input && !may_hold_norm && gain.largest >= gain_of_filter;
  if (is_filter_bank && x.magnitude * gain.matched > largest_float16) {
    return {x.magnitude * gain.matched, Footing::layer, quiet};
  }
  const double magnitude = magnitude_of_plain(layer, x.magnitude, gain, may_hold_norm);
  return {std::max(magnitude, ordinary_magnitude), Footing::layer, quiet};
}

Estimate Magnitudes::estimate_quantized(const Product& layer) const {
  const double codes = is_byte(layer.x.element()) ? highest_of(layer.x.element()).real() : (*this)[layer.x].magnitude;
  const double reach = codes * gain_of(layer, layer.weights, *this).largest * (*this)[layer.scales].magnitude;
  return {std::max(reach, ordinary_magnitude), Footing::layer, std::min(reach, 1.0)};
}

Estimate Magnitudes::estimate_contraction(const Product& layer) const {
  const Estimate& left = (*this)[layer.x];
  const Estimate& right = (*this)[layer.weights];
  const Estimate term = product_of(left, right);
  const int depth = layer.x.rank() - 1;
  if (!layer.conv() && (is_share_along(layer.x, depth) || is_share_along(layer.weights, layer.depth_axis()))) {
    return term;
  }
  // Squares, as on the diagonal of a Gram matrix, do not cancel. Of other terms, the means add up.
  const bool is_positive = non_negative_.contains(layer.x) && non_negative_.contains(layer.weights);
  const bool adds_up = kinship_.are_kin(layer.x, layer.weights) || (is_positive && !is_derived(term.footing));
  const double terms = terms_in(layer);
  const double steady = adds_up ? terms : terms / standardized_magnitude;
  return {term.magnitude * std::max(steady, std::sqrt(terms)), term.footing, term.quiet_magnitude};
}

}  // namespace ingot::passes
