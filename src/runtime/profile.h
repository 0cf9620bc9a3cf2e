#pragma once

#include "runtime/executor.h"
#include "runtime/workload.h"

namespace ingot {

struct StepProfile {
  const Step* step = nullptr;
  int number = 0;
  std::string tactic = {};  ///< At the sizes of its first call.
  double ms = 0;            ///< Over all its calls in one run.
  Workload workload = {};   ///< Likewise.
  int calls = 0;            ///< More than 1 inside a loop.
  int kernels = 1;
  std::vector<Shape> inputs = {};
  std::vector<Shape> outputs = {};
};

/// Times each step of the run that `enqueue` starts, by repeating it back to back. Its operands are then in the cache,
/// so the times may add up to less than a whole run's.
std::vector<StepProfile> profile_steps(Executor& executor, const std::function<void()>& enqueue);

}  // namespace ingot
