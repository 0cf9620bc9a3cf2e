#include "passes/measures.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

namespace ingot::passes {
namespace {

std::span<const float> elements_of(const Tensor& floats) {
  return {floats.data<float>(), static_cast<size_t>(floats.element_count())};
}

}  // namespace

double largest_element(const Tensor& floats) {
  float largest = 0;
  for (const float element : elements_of(floats)) {
    const float magnitude = std::abs(element);
    if (magnitude > largest && magnitude <= std::numeric_limits<float>::max()) largest = magnitude;
  }
  return largest;
}

double smallest_element(const Tensor& floats) {
  float smallest = std::numeric_limits<float>::max();
  for (const float element : elements_of(floats)) {
    if (element != 0) smallest = std::min(smallest, std::abs(element));
  }
  return smallest;
}

Gain gain_of(const Tensor& floats, int64_t channels, int64_t terms) {
  const std::span<const float> elements = elements_of(floats);
  if (elements.empty()) return {0, 0};
  std::vector<double> sums(channels);
  std::vector<double> squares(channels);
  for (auto element = elements.begin(); element != elements.end();) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      double sum = 0;
      double square = 0;
      for (const auto end = element + terms; element != end; ++element) {
        sum += *element;
        square += double{*element} * *element;
      }
      sums[channel] += sum;
      squares[channel] += square;
    }
  }
  const double total = std::abs(std::reduce(sums.begin(), sums.end()));
  const double all_squares = std::reduce(squares.begin(), squares.end());
  if (!std::isfinite(all_squares)) return {};

  const auto count = static_cast<double>(channels);
  const Gain random = {std::sqrt(all_squares / count), std::sqrt(std::ranges::max(squares))};
  // Unless the mean is a quarter of the root mean square.
  if (total < std::sqrt(all_squares * static_cast<double>(elements.size())) / 4) return random;
  const auto [least, most] = std::ranges::minmax(sums);
  return {std::max(random.usual, total / count), std::max({random.largest, -least, most}), true};
}

}  // namespace ingot::passes
