#include "passes/measures.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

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

Moments moments_of(const Tensor& floats) {
  double sum = 0;
  double squares = 0;
  for (const double element : elements_of(floats)) {
    sum += element;
    squares += element * element;
  }
  const auto count = static_cast<double>(std::max<int64_t>(floats.element_count(), 1));
  return {sum / count, std::sqrt(squares / count)};
}

bool has_negative_element(const Tensor& floats) {
  return std::ranges::any_of(elements_of(floats), [](float element) { return element < 0; });
}

}  // namespace ingot::passes
