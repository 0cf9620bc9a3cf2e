#pragma once

#include "base/reporter.h"
#include "tune/jobs.h"

namespace ingot {

/// Some tactics gain their speed by keeping the weights in a larger form. Takes such choices from the jobs until all
/// the growth together is at most the size of the plan's weights, plus `spare_bytes`.
void limit_weight_growth(std::vector<TuningJob>& jobs, const Plan& plan, Backend& backend, const Reporter& reporter,
                         size_t spare_bytes = 200'000'000);

}  // namespace ingot
