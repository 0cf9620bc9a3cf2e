#include "backends/cpu/routines/winograd_range.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cpu/simd/winograd.h"

namespace ingot::cpu {
namespace {

/// Of the largest value in a patch to the largest in any one of its windows.
constexpr float widest_range = 32;
/// With these two, no value that passes can overflow in a transform.
constexpr float least_gain = 0x1p-30F;
constexpr float largest_peak = 0x1p80F;

/// For each input channel, the sum of the absolute values of one filter's taps. Returns how many taps are not all 0.
int measure_filter(const float* filter, std::vector<double>& norms) {
  std::ranges::fill(norms, 0);
  int taps = 0;
  for (int tap = 0; tap < 9; ++tap) {
    if (std::any_of(filter, filter + norms.size(), [](float weight) { return weight != 0; })) ++taps;
    for (double& norm : norms) norm += std::abs(*filter++);
  }
  return taps;
}

}  // namespace

std::optional<WinogradRangeCheck> WinogradRangeCheck::for_weights(const float* weights, const Shape& shape) {
  const int64_t channels = shape[3];
  std::vector<double> norms(channels);
  std::vector<double> shares(channels);
  std::vector<bool> is_ignored(channels);
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    const int taps = measure_filter(weights + filter * 9 * channels, norms);
    if (taps == 0) continue;
    const double total = std::accumulate(norms.begin(), norms.end(), 0.0);
    if (taps < 9 || !std::isfinite(total)) return std::nullopt;
    for (int64_t c = 0; c < channels; ++c) {
      shares[c] += norms[c] / total;
      if (norms[c] == 0) is_ignored[c] = true;
    }
  }
  const double largest = std::ranges::max(shares);
  WinogradRangeCheck check;
  for (int64_t c = 0; c < channels; ++c) {
    if (is_ignored[c] && shares[c] > 0) return std::nullopt;
    check.gains_.push_back(shares[c] > 0 ? std::max(static_cast<float>(shares[c] / largest), least_gain) : least_gain);
  }
  return check;
}

bool WinogradRangeCheck::passes(int side, const float* const* pixels, int64_t rows, int64_t columns) const {
  std::array<int32_t, most_patch_positions> peaks;
  winograd_loops().measure_pixels(side, pixels, gains_.data(), std::ssize(gains_), peaks.data());
  const int32_t highest = *std::max_element(peaks.begin(), peaks.begin() + side * side);
  // Squares of 2x2 pixels stand for the windows that hold them. Unlike the windows, they share no one pixel.
  int32_t lowest = highest;
  for (int64_t y = 0; y <= rows; ++y) {
    const int32_t* row = peaks.data() + y * side;
    for (int64_t x = 0; x <= columns; ++x) {
      lowest = std::min(lowest, std::max({row[x], row[x + 1], row[x + side], row[x + side + 1]}));
    }
  }
  const auto peak = std::bit_cast<float>(highest);
  return peak <= largest_peak && peak <= widest_range * std::bit_cast<float>(lowest);
}

}  // namespace ingot::cpu
