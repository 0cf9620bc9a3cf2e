#pragma once

#include "plan/backend.h"

namespace ingot {

/// Equal steps, which are tuned and compiled once.
struct TuningJob {
  std::string key;
  std::vector<Step*> steps;
  /// All that the back end offers without a device. The last is the plain fallback.
  std::vector<Tactic> defaults = {};
  /// The tactics that may run it, in order of preference.
  std::vector<Tactic> choices = {};
  /// What is known of each tactic that was tried, the winner included.
  std::vector<RejectedTactic> outcomes = {};

  const Step& step() const { return *steps.front(); }
  /// The ONNX nodes, for messages.
  std::string place() const;
};

/// The steps that a back end runs, those of nested programs included, in order of first appearance.
std::vector<TuningJob> collect_jobs(Plan& plan);

bool is_excluded(const Tactic& tactic, const std::vector<std::string>& globs);

}  // namespace ingot
