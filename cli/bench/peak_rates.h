#pragma once

#include "runtime/workload.h"

namespace ingot::cli {

/// A device's peak rates, which give a step's roofline time (its floor). 0 where unknown.
struct PeakRates {
  double tflops = 0;
  double gbps = 0;

  /// Fills in what was not given, for the devices that Ingot has been measured on.
  PeakRates with_defaults(const std::string& device_name, Precision precision) const;
  /// The larger of the times for the arithmetic and for the memory traffic; unset unless both rates are known.
  std::optional<double> floor_ms(const Workload& workload) const;
};

}  // namespace ingot::cli
