#pragma once

#include "calibrate/channel_observer.h"
#include "calibrate/histogram.h"
#include "calibrate/probe_engine.h"
#include "precision/ranges.h"

namespace ingot::calibration {

/// The model in FP32, with the tensors that the precision needs ranges for as its outputs.
class RangeObserver {
 public:
  explicit RangeObserver(const ProbeSetup& setup);

  const std::vector<TensorInfo>& inputs() const { return trial_.inputs(); }
  /// Throws if the sample makes a tensor that is to be quantised infinite or NaN. One that is held out is only checked.
  void observe(const Tensors& sample, bool is_held_out = false);
  Ranges ranges(CalibrationMethod method) const;

 private:
  /// A tensor to be quantised, of which every element is seen.
  struct Quantized {
    std::string name;
    ChannelObserver channels;
    Histogram histogram = {};
  };

  static std::vector<Quantized> tensors_to_quantize(const ProbeSetup& setup);
  ProbeEngine build(const ProbeSetup& setup) const;

  Calibration how_;
  const Reporter& reporter_;
  bool quantizes_;
  std::vector<Quantized> quantized_;
  std::map<std::string, float> amaxes_;  // Of the tensors that float16 may hold.
  ProbeEngine trial_;
};

}  // namespace ingot::calibration
