#include "passes/measures.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/data_type.h"
#include "base/scalar.h"

namespace ingot::passes {

std::span<const float> elements_of(const Tensor& floats) {
  return {floats.data<float>(), static_cast<size_t>(floats.element_count())};
}

double largest_element(const Tensor& tensor) {
  if (is_coded(tensor.type()) || tensor.type() == DataType::boolean) return highest_of(tensor.type()).real();
  return visit_type(tensor.type(), [&]<typename T>(T) {
    using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
    Real largest = 0;
    for (const T element : std::span(static_cast<const T*>(tensor.raw_data()), tensor.element_count())) {
      const Real magnitude = std::abs(static_cast<Real>(element));
      if (magnitude > largest && magnitude <= std::numeric_limits<Real>::max()) largest = magnitude;
    }
    return double{largest};
  });
}

bool has_infinity(const Tensor& floats) {
  // Unlike a search, a count is vectorised.
  return std::ranges::count_if(elements_of(floats), [](float element) { return std::isinf(element); }) > 0;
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
