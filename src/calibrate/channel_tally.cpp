#include "calibrate/channel_tally.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace ingot::calibration {
namespace {

constexpr int64_t fewest_rows = 16;

}  // namespace

void ChannelTally::add(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (axis_ == ChannelAxis::unknown || shape.size() < 2 || tensor.element_count() == 0) return;
  const int64_t count = axis_ == ChannelAxis::second ? shape[1] : shape.back();
  if (rows_ == 0) channels_.resize(count);
  if (count != std::ssize(channels_)) {
    *this = ChannelTally(ChannelAxis::unknown);
    return;
  }

  const int64_t places = tensor.element_count() / shape[0] / count;
  const int64_t run = axis_ == ChannelAxis::second ? places : 1;  // Elements of one channel that lie together.
  const auto* element = tensor.data<float>();
  for (int64_t row = 0; row < shape[0]; ++row) {
    std::vector<float> peaks(count);
    for (int64_t place = 0; place < places; place += run) {
      for (int64_t channel = 0; channel < count; ++channel) {
        for (const float* end = element + run; element != end; ++element) {
          peaks[channel] = std::max(peaks[channel], std::abs(*element));
          channels_[channel].sum += *element;
        }
      }
    }
    for (int64_t channel = 0; channel < count; ++channel) {
      channels_[channel].peak = std::max(channels_[channel].peak, peaks[channel]);
      channels_[channel].sum_of_peaks += peaks[channel];
    }
  }
  rows_ += shape[0];
  elements_ += shape[0] * places;
}

passes::ChannelStatistics ChannelTally::channels() const {
  if (rows_ < fewest_rows) return {};
  passes::ChannelStatistics result;
  for (const Channel& channel : channels_) {
    // Other data may pass the highest row by as much as that passes the usual one.
    const double headroom = channel.peak == 0 ? 1 : channel.peak * static_cast<double>(rows_) / channel.sum_of_peaks;
    result.bounds.push_back(static_cast<float>(std::min<double>(channel.peak * headroom, FLT_MAX)));
    result.means.push_back(static_cast<float>(channel.sum / static_cast<double>(elements_)));
  }
  // A channel that stayed quiet may only be waiting for what the samples lack.
  std::vector<float> sorted = result.bounds;
  const auto median = sorted.begin() + (std::ssize(sorted) - 1) / 2;
  std::ranges::nth_element(sorted, median);
  for (float& bound : result.bounds) bound = std::max(bound, *median);
  return result;
}

}  // namespace ingot::calibration
