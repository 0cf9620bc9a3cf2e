#include "precision/amax.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "base/data_type.h"
#include "base/scalar.h"

namespace ingot::passes {

double amax_of(const Tensor& tensor) {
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

}  // namespace ingot::passes
