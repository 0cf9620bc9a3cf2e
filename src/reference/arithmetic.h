#pragma once

#include <functional>
#include <span>

#include "graph/ops.h"

// What the scalar functions mean.

namespace ingot::reference {

/// Any function of floats except select and the conversions. A comparison gives 0 or 1, and a unary function ignores
/// `b`.
double apply_to_reals(Function function, double a, double b = 0);

/// The same for integers and booleans of `type`. The result is not yet wrapped to the type's width.
int64_t apply_to_integers(Function function, int64_t a, int64_t b, DataType type);

/// One step of a reduction over elements of `type`. Floats stay in double.
Scalar combine(Reduction reduction, Scalar total, Scalar element, DataType type);

double activate(const Activation& activation, double x);

/// The value to store for the accumulator `sum`. `input(k, at)` reads the layer's input k: element `at` of a vector, or
/// the residual.
double apply_epilogue(const Epilogue& epilogue, double sum, int64_t column,
                      const std::function<double(int input, int64_t at)>& input);

/// Mask values such as -1e9 would dominate a tensor's norm, so comparisons measure each relative to its own magnitude.
inline bool is_mask(double value) {
  return value <= -1e4;
}

/// Elements of `tensor` from `first` on, as doubles; and the reverse.
void load_reals(const Tensor& tensor, int64_t first, std::span<double> reals);
void store_reals(Tensor& tensor, int64_t first, std::span<const double> reals);

}  // namespace ingot::reference
