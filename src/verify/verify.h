#pragma once

#include "verify/overflow.h"
#include "verify/reproducer.h"

namespace ingot::verification {

struct Options {
  /// Unset: chosen by the lowest precision in the engine.
  std::optional<double> tolerance = {};
  bool reduces = false;
  Reporter reporter = {};
};

struct WrongTensor {
  std::string name;
  std::string node;  ///< `"proj" (MatMul)`; empty for an input.
  Difference difference;
};

struct Report {
  Tolerance tolerance;
  std::vector<Difference> outputs = {};  ///< In the model's order.
  /// Of a calibrated engine: the error that quantisation alone causes in the outputs.
  std::optional<double> quantization_error = {};
  std::optional<Overflow> overflow = {};

  // Only after a mismatch.
  std::optional<RootCause> root_cause = {};
  std::optional<WrongTensor> first_wrong = {};
  std::optional<Reproducer> reduced = {};

  bool matches() const { return !root_cause; }
};

/// Runs the engine, and compares its outputs with the expected ones, or with the oracle's if there are none.
Report verify(BuildUnderTest subject, Case whole, const Options& options = {});

}  // namespace ingot::verification
