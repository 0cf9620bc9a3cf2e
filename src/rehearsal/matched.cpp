#include "rehearsal/matched.h"

#include <algorithm>
#include <cmath>

#include "rehearsal/outliers.h"

namespace ingot::rehearsal {

void match_sums(Tensor& sums, const Op& layer, const Tensor& x, const Tensor& weights) {
  if (sums.element_count() == 0) return;
  const int64_t channels = sums.shape().back();
  const int64_t terms = weights.element_count() / channels;
  const bool has_channels_first = std::holds_alternative<op::Conv>(layer);
  const auto* weight = weights.data<float>();
  std::vector<double> gains(channels);
  for (int64_t at = 0; at < terms * channels; ++at)
    gains[has_channels_first ? at / terms : at % channels] += std::abs(weight[at]);

  const double peak = peak_of({x.data<float>(), static_cast<size_t>(x.element_count())});
  const int64_t strongest = std::ranges::max_element(gains) - gains.begin();
  auto* sum = sums.data<float>();
  for (int64_t row = 0, rows = sums.element_count() / channels; row < rows; ++row) {
    const int64_t channel = (strongest + row / 2) % channels;
    sum[row * channels + channel] = static_cast<float>((row % 2 == 0 ? peak : -peak) * gains[channel]);
  }
}

}  // namespace ingot::rehearsal
