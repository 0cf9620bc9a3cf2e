#pragma once

#include "verify/rebuilder.h"

namespace ingot::verification {

struct WrongStep {
  const Step* step = nullptr;
  std::string tactic;
  Difference difference;
};

struct StepAudit {
  /// The first step whose outputs are wrong for the inputs that it really got.
  std::optional<WrongStep> first_wrong;
  /// The plan's outputs when the oracle's result replaces each step's, so that they depend on no tactic.
  std::vector<Tensor> outputs;
};

StepAudit audit_steps(const std::shared_ptr<const Executable>& engine, const NamedTensors& inputs);

}  // namespace ingot::verification
