#include "calibrate/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace ingot::calibration {
namespace {

constexpr size_t histogram_levels = 128;

/// The Kullback-Leibler divergence between the values clipped to the first `kept` bins, and what quantising makes of
/// those within them: each level's count, spread over its bins that are in use.
double lost_information(std::span<const double> bins, size_t kept) {
  const double inside = std::accumulate(bins.begin(), bins.begin() + kept, 0.0);
  const double clipped = std::accumulate(bins.begin() + kept, bins.end(), 0.0);
  const auto exact = [&](size_t bin) { return bins[bin] + (bin + 1 == kept ? clipped : 0); };
  double divergence = 0;
  for (size_t level = 0; level < histogram_levels; ++level) {
    const size_t first = level * kept / histogram_levels;
    const size_t end = (level + 1) * kept / histogram_levels;
    double count = 0;
    double used = 0;
    for (size_t bin = first; bin < end; ++bin) {
      count += bins[bin];
      used += exact(bin) > 0 ? 1 : 0;
    }
    constexpr double least_count = 1e-4;  // A level that only clipped values reach costs much, but not infinitely so.
    for (size_t bin = first; bin < end; ++bin) {
      const double share = exact(bin) / (inside + clipped);
      if (share > 0) divergence += share * std::log(share * used * (inside + least_count) / (count + least_count));
    }
  }
  // Reject thresholds that clip nearly everything: their divergence is misleadingly low.
  return clipped > inside ? std::numeric_limits<double>::infinity() : divergence;
}

}  // namespace

bool Histogram::add(std::span<const float> elements, CalibrationMethod method) {
  uint32_t largest_bits = 0;  // Magnitudes are ordered as their bits are, with NaN last.
  for (const float element : elements)
    largest_bits = std::max(largest_bits, std::bit_cast<uint32_t>(element) << 1 >> 1);
  const auto largest = std::bit_cast<float>(largest_bits);
  if (!std::isfinite(largest)) return false;
  largest_ = std::max(largest_, largest);
  if (method == CalibrationMethod::min_max || largest == 0) return true;

  widen_to(largest);
  const double bins_per_unit = 1 / bin_width_;
  for (const float element : elements) {
    const auto bin = static_cast<int64_t>(std::abs(element) * bins_per_unit);
    bins_[std::min<size_t>(bin, bin_count - 1)] += static_cast<double>(element != 0);
  }
  return true;
}

void Histogram::widen_to(float largest) {
  if (bins_.empty()) {
    // A power of two, so that the order of the samples changes nothing.
    bins_.resize(bin_count);
    bin_width_ = std::ldexp(1.0, std::ilogb(largest) + 1) / bin_count;
  }
  for (; bin_width_ * bin_count <= largest; bin_width_ *= 2) {
    for (size_t bin = 0; bin < bin_count; ++bin)
      bins_[bin] = bin < bin_count / 2 ? bins_[2 * bin] + bins_[2 * bin + 1] : 0;
  }
}

size_t Histogram::bins_within(double percentile) const {
  const double wanted = std::accumulate(bins_.begin(), bins_.end(), 0.0) * percentile / 100;
  size_t kept = 0;
  for (double count = 0; kept < bin_count && count < wanted; ++kept) count += bins_[kept];
  return kept;
}

size_t Histogram::bins_of_least_loss() const {
  constexpr size_t stride = 32;
  const size_t used = bins_within(100);
  size_t best = used;
  double least = lost_information(bins_, used);
  // With a bin or so to a level, no loss would show.
  for (size_t kept = 4 * histogram_levels; kept < used; kept += stride) {
    const double loss = lost_information(bins_, kept);
    if (loss < least) best = kept;
    least = std::min(least, loss);
  }
  return best;
}

float Histogram::range(CalibrationMethod method, double percentile) const {
  if (bins_.empty() || method == CalibrationMethod::min_max) return largest_;
  const size_t kept = method == CalibrationMethod::entropy ? bins_of_least_loss() : bins_within(percentile);
  return static_cast<float>(std::min<double>(largest_, static_cast<double>(kept) * bin_width_));
}

}  // namespace ingot::calibration
