#include "calibrate/channel_observer.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace ingot::calibration {
namespace {

constexpr int64_t fewest_rows = 16;

}  // namespace

void ChannelObserver::add(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  if (axis_ == ChannelAxis::unknown || shape.size() < 2 || tensor.element_count() == 0) return;
  const int64_t count = axis_ == ChannelAxis::second ? shape[1] : shape.back();
  if (rows_ == 0) channels_.resize(count);
  if (count != std::ssize(channels_)) {
    *this = ChannelObserver(ChannelAxis::unknown);
    return;
  }

  const int64_t places = tensor.element_count() / shape[0] / count;
  const int64_t run = axis_ == ChannelAxis::second ? places : 1;  // Elements of one channel that lie together.
  const auto* element = tensor.data<float>();
  for (int64_t row = 0; row < shape[0]; ++row) {
    std::vector<float> amaxes(count);
    for (int64_t place = 0; place < places; place += run) {
      for (int64_t channel = 0; channel < count; ++channel) {
        for (const float* end = element + run; element != end; ++element) {
          amaxes[channel] = std::max(amaxes[channel], std::abs(*element));
          channels_[channel].sum += *element;
        }
      }
    }
    for (int64_t channel = 0; channel < count; ++channel) {
      channels_[channel].amax = std::max(channels_[channel].amax, amaxes[channel]);
      channels_[channel].sum_of_amaxes += amaxes[channel];
    }
  }
  rows_ += shape[0];
  elements_ += shape[0] * places;
}

passes::ChannelStatistics ChannelObserver::channels() const {
  if (rows_ < fewest_rows) return {};
  passes::ChannelStatistics result;
  for (const Channel& channel : channels_) {
    // Headroom: unseen data may exceed the amax by as much as the amax exceeds the mean of the rows' maxima.
    const double headroom = channel.amax == 0 ? 1 : channel.amax * static_cast<double>(rows_) / channel.sum_of_amaxes;
    result.bounds.push_back(static_cast<float>(std::min<double>(channel.amax * headroom, FLT_MAX)));
    result.means.push_back(static_cast<float>(channel.sum / static_cast<double>(elements_)));
  }
  // A channel that was small on the samples may be large on other data, so its bound has a floor.
  std::vector<float> sorted = result.bounds;
  const auto median = sorted.begin() + (std::ssize(sorted) - 1) / 2;
  std::ranges::nth_element(sorted, median);
  for (float& bound : result.bounds) bound = std::max(bound, *median);
  return result;
}

}  // namespace ingot::calibration
