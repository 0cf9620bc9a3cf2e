#include "backends/cpu/routines/winograd/range_check.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cpu/simd/winograd.h"

namespace ingot::cpu {
namespace {

/// Of the L1 norms of a filter's taps. A trained ResNet-50 reaches 7.
constexpr double widest_tap_range = 256;
/// With this and `largest_amax`, no value that passes can overflow in a transform.
constexpr float least_scale = 0x1p-30F;

/// Gives one filter's L1 norm for each input channel, and for each tap.
void measure_filter(const float* filter, std::vector<double>& channel_norms, std::vector<double>& tap_norms) {
  std::ranges::fill(channel_norms, 0);
  std::ranges::fill(tap_norms, 0);
  for (double& tap_norm : tap_norms) {
    for (double& channel_norm : channel_norms) {
      const double magnitude = std::abs(*filter++);
      channel_norm += magnitude;
      tap_norm += magnitude;
    }
  }
}

/// Each share over `largest`, or `if_tiny` where that is below `least_scale`.
std::vector<float> scales_of(const std::vector<double>& shares, double largest, float if_tiny) {
  std::vector<float> scales;
  for (const double share : shares) {
    scales.push_back(share > least_scale * largest ? static_cast<float>(share / largest) : if_tiny);
  }
  return scales;
}

float largest_ratio(const std::vector<float>& numerators, const std::vector<float>& denominators) {
  float largest = 0;
  for (size_t c = 0; c < numerators.size(); ++c) {
    largest = std::max(largest, denominators[c] > 0 ? numerators[c] / denominators[c] : HUGE_VALF);
  }
  return largest;
}

}  // namespace

std::optional<WinogradRangeCheck> WinogradRangeCheck::for_weights(const float* weights, const Shape& shape) {
  const int64_t channels = shape.back(), taps = element_count(shape) / shape[0] / channels;
  std::vector<double> tap_norms(taps);
  std::vector<double> norms(channels);
  std::vector<double> totals(channels);
  std::vector<double> highest(channels);
  std::vector<double> lowest(channels, 1);
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    measure_filter(weights + filter * taps * channels, norms, tap_norms);
    const auto [weakest_tap, strongest_tap] = std::ranges::minmax(tap_norms);
    const double norm = std::accumulate(norms.begin(), norms.end(), 0.0);
    if (norm == 0) continue;
    if (!std::isfinite(norm) || strongest_tap > widest_tap_range * weakest_tap) return std::nullopt;
    for (int64_t c = 0; c < channels; ++c) {
      const double share = norms[c] / norm;
      totals[c] += share;
      highest[c] = std::max(highest[c], share);
      lowest[c] = std::min(lowest[c], share);
    }
  }
  int64_t ignored = 0;
  for (int64_t c = 0; c < channels; ++c) {
    lowest[c] = std::min(lowest[c], highest[c]);  // Where all filters are 0.
    if (highest[c] > widest_filter_range * lowest[c]) ++ignored;
  }
  if (2 * ignored > channels) return std::nullopt;

  WinogradRangeCheck check;
  check.mean_scales_ = scales_of(totals, std::ranges::max(totals), least_scale);
  check.upper_scales_ = scales_of(highest, std::ranges::max(highest), least_scale);
  check.lower_scales_ = scales_of(lowest, std::ranges::max(highest), 0);
  check.spread_ =
      largest_ratio(check.upper_scales_, check.mean_scales_) * largest_ratio(check.mean_scales_, check.lower_scales_);
  return check;
}

void WinogradRangeCheck::measure(Weighting weighting, std::span<const float* const> pixels, int32_t* amax) const {
  const std::vector<float>& scales = weighting == Weighting::mean    ? mean_scales_
                                     : weighting == Weighting::upper ? upper_scales_
                                                                     : lower_scales_;
  winograd_loops().measure_pixels(pixels, scales, amax);
}

bool WinogradRangeCheck::passes(int side, const float* const* pixels, int64_t rows, int64_t columns) const {
  return passes([&](Weighting weighting) {
    std::array<int32_t, most_patch_positions> amax;
    measure(weighting, {pixels, pixels + side * side}, amax.data());
    const int32_t highest = *std::max_element(amax.begin(), amax.begin() + side * side);
    // Squares of 2x2 pixels stand for the windows that hold them. Unlike the windows, they share no one pixel.
    int32_t lowest = highest;
    for (int64_t y = 0; y <= rows; ++y) {
      const int32_t* row = amax.data() + y * side;
      for (int64_t x = 0; x <= columns; ++x) {
        lowest = std::min(lowest, std::max({row[x], row[x + 1], row[x + side], row[x + side + 1]}));
      }
    }
    return PatchRange{std::bit_cast<float>(highest), std::bit_cast<float>(lowest)};
  });
}

}  // namespace ingot::cpu
