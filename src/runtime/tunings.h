#pragma once

#include "plan/backend.h"

namespace ingot {

using LoadStep = std::function<std::unique_ptr<Routine>(const Step&, const StepOptions&)>;

/// Loads each of the step's tunings, as one routine that picks among them by the sizes of each run.
std::unique_ptr<Routine> load_tunings(const Step& step, const StepOptions& options, const LoadStep& load);

}  // namespace ingot
