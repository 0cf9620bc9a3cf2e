#pragma once

#include "calibrate/trial.h"

namespace ingot::calibration {

/// Inputs, and what FP32 makes of them.
struct Reference {
  Tensors inputs;
  Tensors outputs;
  /// An error is relative to an output's norm, or to this if that is larger.
  std::map<std::string, double> least_norms = {};
};

/// Sets the least norms from the largest among the references. An output that cancels to nothing on one of them holds
/// only FP32's own rounding there.
void set_least_norms(std::span<Reference> references);

/// Which outputs count.
enum class Counted {
  all_outputs,
  /// A class, or the number of boxes, changes with any rounding where two scores are near. So such outputs count only
  /// if there are no floats to compare, and then by the share of their elements that differ.
  floats_first,
};

/// The largest relative L2 error of an output, over all the references together. An overflow makes it infinite.
double error_of(Trial& trial, std::span<const Reference> references, Counted counted, const Tensors& extra_inputs = {});

struct RankedNode {
  std::string name;
  double error = 0;  ///< With this node alone in the lower precision.
};

/// The nodes that round, the worst first. It takes one engine, and a run for each node and reference.
std::vector<RankedNode> rank_nodes(const TrialSetup& setup, std::span<const Reference> references, Counted counted);

/// The setup with those nodes among its float layers.
TrialSetup keeping(TrialSetup setup, std::span<const RankedNode> nodes);

}  // namespace ingot::calibration
