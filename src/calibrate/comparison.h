#pragma once

#include "calibrate/probe_engine.h"

namespace ingot::calibration {

/// Inputs, and what FP32 makes of them.
struct ReferenceRun {
  Tensors inputs;
  Tensors outputs;
  /// An error is relative to an output's norm, or to this if that is larger.
  std::map<std::string, double> least_norms = {};
};

/// Sets a floor on each output's norm, so that an output near zero does not inflate the relative error.
void set_least_norms(std::span<ReferenceRun> references);

/// Which outputs count.
enum class Counted {
  all_outputs,
  /// A class, or the number of boxes, changes with any rounding where two scores are near. So such outputs count only
  /// if there are no floats to compare, and then by the share of their elements that differ.
  floats_first,
};

/// The largest relative L2 error of an output, over all the references together. An overflow makes it infinite.
double error_of(ProbeEngine& probe, std::span<const ReferenceRun> references, Counted counted,
                const Tensors& extra_inputs = {});

struct RankedNode {
  std::string name;
  double error = 0;  ///< With this node alone in the lower precision.
};

/// The nodes that round, the worst first. It takes one engine, and a run for each node and reference.
std::vector<RankedNode> rank_nodes(const ProbeSetup& setup, std::span<const ReferenceRun> references, Counted counted);

/// The setup with those nodes among its float layers.
ProbeSetup keeping(ProbeSetup setup, std::span<const RankedNode> nodes);

}  // namespace ingot::calibration
