#pragma once

#include "cli/bench/peak_rates.h"
#include "runtime/profile.h"

namespace ingot::cli {

/// What `bench` measured. Times are of one inference.
struct BenchReport {
  /// Medians over shapes that were each met for the first time.
  struct NewShapes {
    int64_t count = 0;
    double first_ms = 0;
    double extra_ms = 0;  ///< Over a later run at the same shape.
  };

  Device device;
  std::string device_name;
  Precision precision = Precision::fp32;
  std::vector<std::pair<std::string, Shape>> inputs = {};
  int threads = 0;
  int64_t runs = 0;
  double median_ms = 0;
  double p99_ms = 0;
  double min_ms = 0;
  double enqueue_us = 0;  ///< The median time that the host spends in `Context::enqueue`.
  int streams = 1;
  double runs_per_second = 0;  ///< Of all streams together.
  std::optional<double> build_ms = {};
  double load_ms = 0;
  double first_run_ms = 0;
  RunStatistics statistics = {};
  std::optional<std::vector<StepProfile>> steps = {};
  PeakRates peaks = {};
  std::optional<NewShapes> new_shapes = {};
};

void print_as_text(const BenchReport& report);
void print_as_json(const BenchReport& report);

}  // namespace ingot::cli
