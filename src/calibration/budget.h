#pragma once

#include "base/reporter.h"
#include "calibration/trial.h"

namespace ingot::calibration {

/// Names the most sensitive layers, as few as it finds, with which in higher precision the outputs on `samples` stay
/// within `options.max_error` of those of `exact`. Reports them, and what they cost. Throws if no choice will do.
std::vector<std::string> spend_budget(const onnx::Model& model, const BuildOptions& options, const Trial& exact,
                                      const std::vector<Sample>& samples, const TrialBuilder& build,
                                      const Reporter& reporter);

}  // namespace ingot::calibration
