#pragma once

#include <ingot/tensor.h>

#include <span>

namespace ingot::verification {

struct Tolerance {
  double limit = 1e-4;
  /// Whether an 8-bit element may be off by one quantisation step, as happens near a rounding tie.
  bool allows_one_step = false;
};

/// How far a tensor lies from what it should be.
struct Difference {
  enum class Kind { values, not_finite, shape };

  Kind kind = Kind::values;
  /// The relative L2 error, or a tenth of the worst element's if that is more. An element's error is relative to its
  /// own magnitude plus the tensor's root mean square. Infinite for a wrong integer, shape, Inf or NaN.
  double error = 0;
  std::string detail = {};  ///< "element [0, 3] is 1.5 instead of 2".

  bool exceeds(const Tolerance& tolerance) const { return error > tolerance.limit; }
};

Difference compare(const Tensor& got, const Tensor& wanted, const Tolerance& tolerance);
/// The largest difference of any pair.
Difference compare(std::span<const Tensor> got, std::span<const Tensor> wanted, const Tolerance& tolerance);

std::vector<double> reals_in(const Tensor& tensor);

}  // namespace ingot::verification
