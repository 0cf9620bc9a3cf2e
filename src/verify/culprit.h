#pragma once

#include "verify/parts.h"

namespace ingot::verification {

struct Culprit {
  enum class Kind {
    pass,
    tactic,
    lowering,   ///< The graph is right, and so is each tactic, but the steps say something else than the graph.
    runtime,    ///< The steps are right one at a time, and wrong back to back.
    rounding,   ///< Nothing is at fault, but the model magnifies the last places of its steps.
    reference,  ///< The engine agrees with the oracle, and not with the outputs that were given.
    unknown,    ///< The oracle cannot run the model; the detail says why.
  };

  Kind kind = Kind::rounding;
  std::string name = {};   ///< Of the pass or the tactic.
  std::string place = {};  ///< The ONNX nodes of the tactic's step.
  std::string detail = {};
};

/// Follows the failure down the pipeline, with the oracle as the judge at each stage.
Culprit find_culprit(const Workbench& workbench, const Failure& failure, const Tolerance& tolerance);

/// Nothing if every step's tactic is right.
std::optional<Culprit> find_wrong_tactic(const std::shared_ptr<const Executable>& engine, const NamedTensors& inputs);

}  // namespace ingot::verification
