#pragma once

#include "base/reporter.h"

namespace ingot {

/// Warns of each glob that matches no tactic of any back end. One that only this model or device lacks is fine.
void warn_of_idle_exclusions(const std::vector<std::string>& globs, const Reporter& reporter);

}  // namespace ingot
