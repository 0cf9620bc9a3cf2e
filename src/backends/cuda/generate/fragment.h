#pragma once

#include "backends/cuda/generate/body_printer.h"

namespace ingot::cuda {

/// Prints `step.fragment` as a function that returns its last register, for a kernel template to call. `position` is
/// over the function's parameters, which are all `int`. With several lanes the
/// function returns a vector of them, and `position` uses `lane_counter` too.
KernelWriter::DeviceFunction fragment_function(const std::string& name, const Step& step, const Position& position,
                                               int parameters, VectorLanes lanes, const StepOptions& options,
                                               const Target& target);

/// Prints a step's tail as `tail(row, group, results)`, for a vector of `tail_columns` results.
KernelWriter::DeviceFunction tail_function(const Step& step, const StepOptions& options, const Target& target);

}  // namespace ingot::cuda
