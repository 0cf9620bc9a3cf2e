#pragma once

#include "plan/plan.h"

namespace ingot {

/// A few sets of sizes that, with the typical ones, cover the inputs' ranges in steps of about equal ratio. All sizes
/// grow together. A batch with no stated range is taken to reach 32, and any other such size stays as it is.
std::vector<Sizes> other_tuning_sizes(const Plan& plan);

}  // namespace ingot
