#pragma once

#include <ingot/tensor.h>

#include "precision/ranges.h"

namespace ingot::calibration {

/// Gathers a tensor's per-channel statistics in constant memory. A row is a slice along the first axis: as a rule, one
/// image or one sentence.
class ChannelObserver {
 public:
  explicit ChannelObserver(ChannelAxis axis) : axis_(axis) {}

  /// Of finite float32 elements.
  void add(const Tensor& tensor);

  /// Empty if there were too few rows to go by.
  passes::ChannelStatistics channels() const;

 private:
  struct Channel {
    float amax = 0;
    double sum_of_amaxes = 0;  ///< One a row.
    double sum = 0;
  };

  ChannelAxis axis_;
  std::vector<Channel> channels_;
  int64_t rows_ = 0;
  int64_t elements_ = 0;  // Of each channel.
};

}  // namespace ingot::calibration
