#pragma once

#include "verify/workbench.h"

namespace ingot::verification {

struct WrongStep {
  const Step* step = nullptr;
  Difference difference;
};

struct StepAudit {
  /// The first whose tactic did not compute, from the inputs that it was given, what the step says.
  std::optional<WrongStep> first_wrong;
  /// What the plan gives when the oracle's result replaces each step's, so that no tactic has a say.
  std::vector<Tensor> outputs;
};

StepAudit audit_steps(const std::shared_ptr<const Executable>& engine, const NamedTensors& inputs);

}  // namespace ingot::verification
