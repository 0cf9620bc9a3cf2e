#pragma once

#include "backends/cpu/routines/routines.h"

namespace ingot::cpu {

/// Every tactic that can run `step`, the likely fastest first and the plain one last.
std::vector<Tactic> tactics_for(const Step& step, const StepOptions& options);

/// As `Backend::weight_growth`.
size_t growth_of_weights(const Step& step, const Tactic& tactic);

/// Loads `request.step.tactic`.
std::unique_ptr<Routine> load_tactic(const LoadRequest& request);

}  // namespace ingot::cpu
