#include "passes/measures.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "base/data_type.h"
#include "base/scalar.h"
#include "passes/estimate.h"

namespace ingot::passes {
namespace {

std::span<const float> elements_of(const Tensor& floats) {
  return {floats.data<float>(), static_cast<size_t>(floats.element_count())};
}

double largest_of_any_type(const Tensor& tensor) {
  constexpr int64_t most_read = 1 << 18;
  if (tensor.element_count() > most_read) return std::min(highest_of(tensor.type()).real(), ordinary_magnitude);
  double largest = 0;
  for (int64_t position = 0; position < tensor.element_count(); ++position) {
    const double magnitude = std::abs(element_at(tensor, position).real());
    if (std::isfinite(magnitude)) largest = std::max(largest, magnitude);
  }
  return largest;
}

}  // namespace

double largest_element(const Tensor& tensor) {
  if (tensor.type() != DataType::float32) return largest_of_any_type(tensor);
  float largest = 0;
  for (const float element : elements_of(tensor)) {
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

double root_mean_square(const Tensor& floats) {
  double squares = 0;
  for (const double element : elements_of(floats)) squares += element * element;
  return std::sqrt(squares / static_cast<double>(std::max<int64_t>(floats.element_count(), 1)));
}

}  // namespace ingot::passes
