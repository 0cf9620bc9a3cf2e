#pragma once

#include "verify/bisector.h"

namespace ingot::verification {

struct RootCause {
  enum class Kind {
    pass,
    tactic,
    lowering,   ///< The graph and each tactic are right, but the steps do not compute the graph.
    runtime,    ///< The steps are right one at a time, and wrong back to back.
    rounding,   ///< Nothing is at fault: the model magnifies rounding errors.
    reference,  ///< The engine agrees with the oracle, and not with the outputs that were given.
    unknown,    ///< The oracle cannot run the model; the detail says why.
  };

  Kind kind = Kind::rounding;
  std::string name = {};   ///< Of the pass or the tactic.
  std::string place = {};  ///< The ONNX nodes of the tactic's step.
  std::string detail = {};

  /// Whether it is the pass that converts to 16 bits, whose rounding is intended.
  bool is_half_pass() const { return kind == Kind::pass && (name == "use_float16" || name == "use_bfloat16"); }
};

/// Compares each stage of the pipeline with the oracle, and names the first that is wrong.
RootCause find_root_cause(const Rebuilder& rebuilder, const FailingCase& failure, const Tolerance& tolerance);

/// Nothing if every step's tactic is right.
std::optional<RootCause> find_wrong_tactic(const std::shared_ptr<const Executable>& engine, const NamedTensors& inputs);

}  // namespace ingot::verification
