#pragma once

#include "exec/lane.h"

namespace ingot::exec {

/// Each prints and exports as far as that was asked.
void report_layers(const Engine& engine, const ReportSettings& report);
void report_profile(const LaneSetup& run, const ReportSettings& report);

}  // namespace ingot::exec
