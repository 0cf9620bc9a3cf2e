#pragma once

#include "plan/backend.h"

namespace ingot {

/// The tactic with which the step runs at those sizes.
const Tactic& tactic_at(const Step& step, const StepOptions& options, const Sizes& sizes);

using LoadStep = std::function<std::unique_ptr<Routine>(const Step&, const StepOptions&)>;

/// Loads each of the step's tunings, as one routine that picks among them by the sizes of each run.
std::unique_ptr<Routine> load_tunings(const Step& step, const StepOptions& options, const LoadStep& load);

}  // namespace ingot
