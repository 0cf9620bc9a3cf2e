#pragma once

#include <cmath>
#include <type_traits>

#include "graph/function.h"

namespace ingot::cpu {

template <typename T>
bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

/// One step of a reduction. Integers wrap, and NaN wins `min` and `max`.
template <typename T>
T combine(Reduction reduction, T a, T b) {
  using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (reduction) {
    case Reduction::sum: return static_cast<T>(static_cast<Ring>(a) + static_cast<Ring>(b));
    case Reduction::product: return static_cast<T>(static_cast<Ring>(a) * static_cast<Ring>(b));
    case Reduction::min: return b < a || is_nan(b) ? b : a;
    case Reduction::max: return b > a || is_nan(b) ? b : a;
  }
  return a;
}

}  // namespace ingot::cpu
