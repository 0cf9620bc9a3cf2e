#pragma once

#include <ingot/options.h>

#include <span>

namespace ingot::calibration {

/// The magnitudes that a tensor has taken, in constant memory: when one outgrows the bins, they merge in pairs.
class Histogram {
 public:
  /// Gives false, and counts nothing, if an element is not finite.
  bool add(std::span<const float> elements, CalibrationMethod method);

  /// The largest magnitude to keep.
  float range(CalibrationMethod method, double percentile) const;

 private:
  static constexpr size_t bin_count = 8192;

  void widen_to(float largest);
  size_t bins_within(double percentile) const;
  size_t bins_of_least_loss() const;

  float largest_ = 0;
  double bin_width_ = 0;
  std::vector<double> bins_;  // Zeros are not counted: every range holds them exactly.
};

}  // namespace ingot::calibration
