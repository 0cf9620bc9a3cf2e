#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "base/shape.h"

// Winograd's method gives each output of a patch some of the rounding of the whole patch, and any NaN or infinity in
// it. That is harmless only if each output's own window is about as large as the rest, as its filter weighs them.
//
// Let a filter weigh an input by the L1 norm of its weights for that channel. In a patch that passes the check,
// no weighted input is more than 512 times the largest in any output's window, for every filter.

namespace ingot::cpu {

struct PatchRange {
  float amax;  ///< NaN if the patch holds one.
  float least_window_amax;
};

class WinogradRangeCheck {
 public:
  /// Each input channel's share of a filter's L1 norm: its mean, maximum or minimum over the filters.
  enum class Weighting { mean, upper, lower };

  /// For weights [O, taps..., C]. Unset if a weight is not finite, if a filter nearly ignores a whole tap, or if most
  /// channels are nearly ignored by some filter: the check would then be unsound, or fail nearly every patch.
  static std::optional<WinogradRangeCheck> for_weights(const float* weights, const Shape& shape);

  /// As `WinogradLoops::measure_pixels`.
  void measure(Weighting weighting, std::span<const float* const> pixels, int32_t* amax) const;

  /// Whether a patch may be computed by the method. `range_of` gives its PatchRange for a Weighting.
  template <typename Measure>
  bool passes(const Measure& range_of) const {
    const auto [amax, least_window_amax] = range_of(Weighting::mean);
    if (std::isnan(amax) || amax > largest_amax || amax > widest_mean_range * least_window_amax) return false;
    // Where the filters are alike, this implies the test below and saves its two passes.
    if (amax * spread_ <= widest_filter_range * least_window_amax) return true;
    return range_of(Weighting::upper).amax <= widest_filter_range * range_of(Weighting::lower).least_window_amax;
  }
  /// Whether a square patch's first `rows` by `columns` outputs may be computed by the method. `pixels` holds the
  /// address of each of its pixels.
  bool passes(int side, const float* const* pixels, int64_t rows, int64_t columns) const;

 private:
  // Limits on a patch's amax over that of any window in it, as the mean filter weighs the channels and as any one
  // filter does. On a photograph, a trained ResNet-50 reaches 8 and 180.
  static constexpr float widest_mean_range = 32;
  static constexpr float widest_filter_range = 512;
  static constexpr float largest_amax = 0x1p80F;

  std::vector<float> mean_scales_;
  std::vector<float> upper_scales_;
  std::vector<float> lower_scales_;
  /// No filter sees a range that is wider than the mean filter's by more than this factor.
  float spread_ = 1;
};

}  // namespace ingot::cpu
