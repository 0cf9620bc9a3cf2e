#pragma once

#include <optional>
#include <vector>

#include "base/shape.h"

// Winograd's method gives each output of a patch some of the rounding of the whole patch, and any NaN or infinity in
// it. That is harmless only if each output's own window is about as large as the rest, as its filter weighs them.
//
// Let a filter weigh an input by the L1 norm of its nine weights for that channel. In a patch that passes the check,
// no weighted input is more than 512 times the largest in any output's window, for every filter.

namespace ingot::cpu {

class WinogradRangeCheck {
 public:
  /// For weights [O, 3, 3, C]. Unset if a weight is not finite, if a filter nearly ignores a whole tap, or if most
  /// channels are nearly ignored by some filter: the check would then be unsound, or fail nearly every patch.
  static std::optional<WinogradRangeCheck> for_weights(const float* weights, const Shape& shape);

  /// Whether the patch's first `rows` by `columns` outputs may be computed by the method. `pixels` holds the address
  /// of each of its pixels.
  bool passes(int side, const float* const* pixels, int64_t rows, int64_t columns) const;

 private:
  // Each input channel's share of a filter's L1 norm: its mean, maximum and minimum over the filters, rescaled.
  std::vector<float> mean_scales_;
  std::vector<float> upper_scales_;
  std::vector<float> lower_scales_;
  /// No filter sees a range that is wider than the mean filter's by more than this factor.
  float spread_ = 1;
};

}  // namespace ingot::cpu
