#include "passes/weight_gain.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/data_type.h"
#include "passes/match.h"
#include "passes/measures.h"

namespace ingot::passes {
namespace {

constexpr double terms_without_bound = 1 << 16;
/// About how many times their root mean square the largest of a channel's weights is.
constexpr double peak_of_weights = 4;
/// In times the usual channel.
constexpr double strongest_unmeasured_channel = 3;
/// A channel whose sum is this share of its weights' magnitudes has one sign, or nearly.
constexpr double one_signed_share = 0.8;

struct Channel {
  double sum = 0;
  double magnitudes = 0;
  double squares = 0;

  void add(double weight) {
    sum += weight;
    magnitudes += std::abs(weight);
    squares += weight * weight;
  }

  bool sums() const { return std::abs(sum) >= one_signed_share * magnitudes; }
  double gain() const { return std::max(sums() ? std::abs(sum) : 0, std::sqrt(squares)); }
};

/// Weights that lie as [outer, terms, inner], with a channel for each outer and inner position.
template <typename T>
std::vector<Channel> channels_of(const T* weight, int64_t outer, int64_t terms, int64_t inner) {
  std::vector<Channel> channels(outer * inner);
  for (int64_t first = 0; first < outer * inner; first += inner) {
    for (int64_t term = 0; term < terms; ++term) {
      for (Channel& channel : std::span(channels).subspan(first, inner)) channel.add(static_cast<float>(*weight++));
    }
  }
  return channels;
}

Gain measure(const Tensor& weights, int64_t terms, int64_t inner) {
  const std::vector<Channel> channels = visit_type(weights.type(), [&]<typename T>(T) {
    return channels_of(static_cast<const T*>(weights.raw_data()), weights.element_count() / (terms * inner), terms,
                       inner);
  });
  Gain gain = {.largest = 0, .all_sum = std::ranges::all_of(channels, &Channel::sums)};
  double squares = 0;
  for (const Channel& channel : channels) {
    const double own = channel.gain();
    squares += own * own;
    gain.largest = std::max(gain.largest, own);
    gain.matched = std::max(gain.matched, channel.magnitudes);
    if (channel.sums()) gain.summing = std::max(gain.summing, own);
  }
  gain.usual = std::sqrt(squares / static_cast<double>(channels.size()));
  return std::isfinite(squares) ? gain : Gain{};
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
  const double terms = most_elements(layer.weights.shape(), summed);
  return terms < static_cast<double>(any_size.max) ? terms : terms_without_bound;
}

Gain gain_of(const Product& layer, Value weights, const Magnitudes& estimates) {
  const bool is_left = weights != layer.weights;
  const bool is_transposed = !layer.conv() && weights.rank() == 2 && as_transpose(weights) == Axes{1, 0};
  const auto* constant = (is_transposed ? weights.input(0) : weights).as<op::Constant>();
  if (constant == nullptr || constant->value.element_count() == 0 || (is_left && layer.conv())) {
    const double usual = usual_weight(weights, estimates) * std::sqrt(terms_in(layer));
    return {.usual = usual, .largest = usual * strongest_unmeasured_channel};
  }
  const Tensor& stored = constant->value;
  const Shape& shape = stored.shape();
  if (layer.conv()) return measure(stored, stored.element_count() / shape[0], 1);
  return is_left != is_transposed ? measure(stored, shape.back(), 1)
                                  : measure(stored, shape[shape.size() - 2], shape.back());
}

}  // namespace ingot::passes
